# Any x86-64 Linux with glibc 2.28. Run `scripts/dependencies linux-x86_64` first.
include(${CMAKE_CURRENT_LIST_DIR}/../Pinned.cmake)
plait_cross_compile(linux-x86_64 Linux x86_64)
plait_use_conda_gcc()
