# This machine's own compiler, with the libraries that `scripts/dependencies native` builds.
include(${CMAKE_CURRENT_LIST_DIR}/../Pinned.cmake)
plait_use_pinned_libraries(native)
