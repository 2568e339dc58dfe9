# macOS 13.3 on Apple silicon, without Apple's SDK. Run `scripts/dependencies macos-arm64` first.
include(${CMAKE_CURRENT_LIST_DIR}/../Pinned.cmake)
plait_cross_compile(macos-arm64 Darwin arm64)
set(CMAKE_SYSTEM_VERSION 22.4)
plait_use_zig()
# zig signs what it links, so nothing may edit a binary afterwards.
add_link_options(-s)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_BUILD_WITH_INSTALL_NAME_DIR ON)
set(CMAKE_INSTALL_NAME_DIR @rpath)
set(CMAKE_INSTALL_NAME_TOOL false CACHE FILEPATH "")
