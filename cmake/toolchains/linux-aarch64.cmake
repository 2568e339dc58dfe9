# Any 64-bit Arm Linux with glibc 2.28. Run `scripts/dependencies linux-aarch64` first.
include(${CMAKE_CURRENT_LIST_DIR}/../Pinned.cmake)
plait_cross_compile(linux-aarch64 Linux aarch64)
plait_use_conda_gcc()
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${PLAIT_TOOLS}/${PLAIT_TRIPLE}/sysroot)
