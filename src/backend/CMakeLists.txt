plait_layer(backend USES program)

file(GLOB kernel_sources cpu/*.cpp cpu/isa/*.cpp)
set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

include(${PROJECT_SOURCE_DIR}/cmake/Gpu.cmake)
plait_add_gpu_drivers(plait_backend)

add_subdirectory(ranks/mpi_plugin)
