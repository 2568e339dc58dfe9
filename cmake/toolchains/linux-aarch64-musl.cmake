# The core library as a phone would have it: 64-bit Arm, clang and libc++, and no glibc.
# Run `scripts/dependencies linux-aarch64-musl` first.
include(${CMAKE_CURRENT_LIST_DIR}/../Pinned.cmake)
plait_cross_compile(linux-aarch64-musl Linux aarch64)
plait_use_zig()
string(APPEND CMAKE_CXX_FLAGS_INIT " -D_LARGEFILE64_SOURCE")  # spdlog 1.10 calls fstat64.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64)
set(PLAIT_HUB OFF CACHE BOOL "")
set(PLAIT_SERVER OFF CACHE BOOL "")
set(PLAIT_CLI OFF CACHE BOOL "")
