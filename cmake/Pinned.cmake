# What the toolchain files share: where scripts/dependencies puts compilers and libraries.
if("$ENV{XDG_CACHE_HOME}" STREQUAL "")
  set(PLAIT_BUILD_CACHE $ENV{HOME}/.cache/plait-build)
else()
  set(PLAIT_BUILD_CACHE $ENV{XDG_CACHE_HOME}/plait-build)
endif()

macro(plait_use_pinned_libraries target)
  set(CMAKE_PREFIX_PATH ${PLAIT_BUILD_CACHE}/libraries/${target} ${PLAIT_BUILD_CACHE}/libraries/any)
  set(ENV{PKG_CONFIG_LIBDIR} ${PLAIT_BUILD_CACHE}/libraries/${target}/lib/pkgconfig)
  unset(ENV{PKG_CONFIG_PATH})
  set(PLAIT_HASH_LIBRARY mbedtls)
endmacro()

# Nothing of this machine's but its programs may then be found.
macro(plait_cross_compile target system processor)
  set(CMAKE_SYSTEM_NAME ${system})
  set(CMAKE_SYSTEM_PROCESSOR ${processor})
  plait_use_pinned_libraries(${target})
  set(CMAKE_FIND_ROOT_PATH ${CMAKE_PREFIX_PATH})
  set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
  set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
  set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
  set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
  set(PLAIT_TOOLS ${PLAIT_BUILD_CACHE}/tools/${target})
endmacro()

# conda-forge's GCC, whose glibc is 2.28. Its own runtime is linked in.
macro(plait_use_conda_gcc)
  set(PLAIT_TRIPLE ${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu)
  set(CMAKE_C_COMPILER ${PLAIT_TOOLS}/bin/${PLAIT_TRIPLE}-gcc)
  set(CMAKE_CXX_COMPILER ${PLAIT_TOOLS}/bin/${PLAIT_TRIPLE}-g++)
  set(CMAKE_EXE_LINKER_FLAGS_INIT "-static-libstdc++ -static-libgcc -Wl,-z,relro,-z,now")
  # The library shares libgcc_s with its caller, since an exception cannot cross two unwinders.
  set(CMAKE_SHARED_LINKER_FLAGS_INIT "-static-libstdc++ -Wl,-z,relro,-z,now,--no-undefined")
endmacro()

# zig, which is clang with libc++ and the headers of each system.
macro(plait_use_zig)
  set(CMAKE_C_COMPILER ${PLAIT_TOOLS}/cc)
  set(CMAKE_CXX_COMPILER ${PLAIT_TOOLS}/c++)
  set(CMAKE_AR ${PLAIT_TOOLS}/ar CACHE FILEPATH "")
  set(CMAKE_RANLIB ${PLAIT_TOOLS}/ranlib CACHE FILEPATH "")
  # Since version 20, clang rejects the way that fmt 9 checks formats as it compiles.
  set(CMAKE_CXX_FLAGS_INIT "-DFMT_CONSTEVAL=")
  set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)  # zig's linkers write no such file.
endmacro()
