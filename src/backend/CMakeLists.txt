plait_layer(backend USES program)

file(GLOB kernel_sources cpu/*.cpp cpu/isa/*.cpp)
set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

# Instrumented kernels are slow to compile. The fuzzer runs none, and AVX-VNNI's read and write
# the same bytes as AVX2's.
if(PLAIT_SANITIZE MATCHES "fuzzer")
  set_property(SOURCE ${kernel_sources} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=all -O0)
elseif(PLAIT_SANITIZE)
  set_property(SOURCE cpu/isa/avx_vnni.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=all)
endif()

if(EMSCRIPTEN)
  plait_add_relaxed_kernels(cpu/isa/wasm.cpp cpu/isa/wasm_narrow.cpp)
endif()

include(${PROJECT_SOURCE_DIR}/cmake/Gpu.cmake)
plait_add_gpu_drivers(plait_backend)

add_subdirectory(ranks/mpi_plugin)
