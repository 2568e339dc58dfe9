find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

plait_layer(cli USES server PRIVATE CLI11::CLI11 CURL::libcurl PkgConfig::UTF8PROC)
if(NOT WIN32)  # There the console itself edits lines.
  pkg_check_modules(EDIT REQUIRED IMPORTED_TARGET libedit)
  target_link_libraries(plait_cli PRIVATE PkgConfig::EDIT)
endif()
# Parsing arguments takes microseconds, and optimizing CLI11 takes half a minute.
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS PLAIT_VERSION="${PROJECT_VERSION}")

add_library(plait_main OBJECT main.cpp)
target_link_libraries(plait_main PRIVATE plait_cli)

add_executable(plait)
target_link_libraries(plait PRIVATE plait_main)
plait_add_manifest(plait)
set_target_properties(plait PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
