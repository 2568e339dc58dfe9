# Settings for WebAssembly. cmake/toolchains/web.cmake has those that the libraries share.
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)

# Every visitor downloads the code, so size comes first. The warm layers still inline small
# functions, hot sources loop over weights or a vocabulary, and the kernels have their own options.
set(CMAKE_CXX_FLAGS_RELEASE "-Oz -DNDEBUG")
set(PLAIT_WEB_WARM_LAYERS base program backend sampling)
set(PLAIT_WEB_HOT_SOURCES "/src/(formats/(raw_tensor|gguf/types|packed/matrix)|grammar/(earley|matcher))[.]cpp")
# The module calls nothing in these folders, so they are not compiled.
set(PLAIT_WEB_UNUSED
    "/src/(models/vision/towers|engine/(ranks|tools)|api/(anthropic|llama_cpp|ollama|responses))/")

# Emscripten runs ccache itself, around clang. With relative paths, checkouts share its cache.
find_program(PLAIT_CCACHE ccache)
if(PLAIT_CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER env EM_COMPILER_WRAPPER=${PLAIT_CCACHE}
                                  CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1)
endif()

set(PLAIT_WEB_LINK_LEVEL -O2 CACHE STRING "-O1 leaves out Binaryen's passes, which take a minute")

# The parsers' limits on nesting count on the usual 8 MiB of stack. It lies at the bottom of the
# memory, so that an overflow traps and overwrites nothing.
add_link_options(${PLAIT_WEB_LINK_LEVEL} -sASSERTIONS=0 -sSTACK_SIZE=8MB LINKER:--stack-first
                 -sDEFAULT_PTHREAD_STACK_SIZE=1MB -sINITIAL_MEMORY=32MB -sMAXIMUM_MEMORY=4GB
                 -sALLOW_MEMORY_GROWTH -Wno-pthreads-mem-growth -Wno-version-check)
# Browsers optimize a whole function or none of it, so Binaryen must not merge all matmuls into one.
add_link_options(-sBINARYEN_EXTRA_PASSES=--one-caller-inline-max-function-size=1000)

# A module with relaxed SIMD does not load where that is missing, so programs are linked twice. This
# makes plait_relaxed_kernels. Link it first, and it takes the place of plait_backend's kernels.
function(plait_add_relaxed_kernels)
  add_library(plait_relaxed_kernels OBJECT EXCLUDE_FROM_ALL ${ARGN})
  target_compile_options(plait_relaxed_kernels PRIVATE -mrelaxed-simd)
  target_link_libraries(plait_relaxed_kernels PUBLIC plait_backend)
endfunction()

# Makes an executable a program for Node that has threads and sees this machine's files.
function(plait_run_in_node target)
  target_link_options(${target} PRIVATE -sPROXY_TO_PTHREAD -sEXIT_RUNTIME -sNODERAWFS)
endfunction()
