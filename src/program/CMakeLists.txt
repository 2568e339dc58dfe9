plait_layer(program USES base)

# Every weight passes through these when a model loads.
set_source_files_properties(panel.cpp quantize.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
