# Windows 10 on x86-64, with MinGW-w64. Run `scripts/dependencies windows-x86_64` first.
include(${CMAKE_CURRENT_LIST_DIR}/../Pinned.cmake)
plait_cross_compile(windows-x86_64 Windows AMD64)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-posix)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)
set(CMAKE_CXX_FLAGS_INIT "-DPCRE2_STATIC -DUTF8PROC_STATIC")  # pkg-config does not say so.
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)
set(CMAKE_SHARED_LINKER_FLAGS_INIT -static)
set(CMAKE_CROSSCOMPILING_EMULATOR wine)
