# Compiler settings that every target shares.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

include(${CMAKE_CURRENT_LIST_DIR}/Platform.cmake)

# Without contraction, a multiply and an add fuse only where the source says so. Equal bits on
# every CPU depend on it.
add_compile_options(-ffp-contract=off -fno-math-errno)

# No binary names the folder that it was built from, so checkouts can share a compiler cache.
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(PLAIT_BUILD_CACHE)  # Boost's errors name its headers.
  add_compile_options(-fmacro-prefix-map=${PLAIT_BUILD_CACHE}/=)
endif()

if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Arm's char is unsigned. Text is handled as on x86, where the tests of it run.
  add_compile_options(-fsigned-char)
  # GCC's first scheduling pass, which is off on x86, hoists loads until the kernels' tiles spill.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports these inside its own strings, optionals and intrinsics.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
  # This one takes the sources of a folder, which are compiled as one unit, for headers.
  add_compile_options(-Wno-subobject-linkage)
endif()
if(PLAIT_WERROR)
  add_compile_options(-Werror)
endif()

if(PLAIT_SANITIZE)
  add_compile_options(-fsanitize=${PLAIT_SANITIZE} -fno-sanitize-recover=all -g1
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${PLAIT_SANITIZE})
endif()
