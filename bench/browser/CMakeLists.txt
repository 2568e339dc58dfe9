# llama.cpp as WebAssembly, which bench/browser.py builds as a project of its own.
cmake_minimum_required(VERSION 3.22)
project(browser_peer LANGUAGES C CXX)

add_compile_options(-pthread -fwasm-exceptions -msimd128 -w)
add_link_options(-pthread -fwasm-exceptions -msimd128)
set(LLAMA_WASM_MEM64 OFF CACHE BOOL "")  # 64-bit addresses need bounds checks, and are slower.
foreach(part NATIVE OPENMP CCACHE)
  set(GGML_${part} OFF CACHE BOOL "")
endforeach()
add_subdirectory(${LLAMA_SOURCE} llama EXCLUDE_FROM_ALL)
# This library only describes graphs, which it then reuses. ggml runs them, at -O3.
target_compile_options(llama PRIVATE -O1)

# Only this file of ggml's has code for relaxed SIMD. A copy of it takes the library's place.
foreach(name peer_simd128 peer_relaxed)
  add_executable(${name} peer.cpp ${LLAMA_SOURCE}/ggml/src/ggml-cpu/arch/wasm/quants.c)
  target_include_directories(${name} PRIVATE ${LLAMA_SOURCE}/ggml/src
                                             ${LLAMA_SOURCE}/ggml/src/ggml-cpu)
  target_link_libraries(${name} PRIVATE llama)
  target_link_options(${name} PRIVATE -O2 --no-entry -sEXPORT_ES6 -sENVIRONMENT=worker
                      -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=4MB
                      -sPTHREAD_POOL_SIZE=Module.threads -sEXPORTED_RUNTIME_METHODS=FS)
  set_target_properties(${name} PROPERTIES SUFFIX .js)
endforeach()
target_compile_options(peer_relaxed PRIVATE -mrelaxed-simd)
