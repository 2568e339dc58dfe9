# WebAssembly for browsers and Node, with Emscripten. Run `scripts/dependencies web` first.
include(${CMAKE_CURRENT_LIST_DIR}/../Pinned.cmake)
plait_cross_compile(web Emscripten wasm32)
set(EMSCRIPTEN_SYSTEM_PROCESSOR wasm32)
file(GLOB platform ${PLAIT_BUILD_CACHE}/tools/emscripten/lib/*/cmake/Modules/Platform/Emscripten.cmake)
set(CMAKE_CROSSCOMPILING_EMULATOR ${PLAIT_BUILD_CACHE}/tools/emscripten/bin/node)
include(${platform})

# Emscripten builds its libc again for each mix of these, so all code gets the same.
set(CMAKE_C_FLAGS_INIT "-pthread -fwasm-exceptions -msimd128")
set(CMAKE_CXX_FLAGS_INIT "${CMAKE_C_FLAGS_INIT} -DFMT_CONSTEVAL=")  # See plait_use_zig().
set(CMAKE_HAVE_LIBC_PTHREAD ON)

foreach(option HUB SERVER CLI IMAGES MPI VULKAN CUDA)
  set(PLAIT_${option} OFF CACHE BOOL "")
endforeach()
