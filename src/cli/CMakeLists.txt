find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)

plait_layer(cli USES server PRIVATE CURL::libcurl)

add_executable(plait main.cpp)
target_link_libraries(plait PRIVATE plait_cli CLI11::CLI11)
target_compile_definitions(plait PRIVATE PLAIT_VERSION="${PROJECT_VERSION}")
set_target_properties(plait PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Parsing arguments takes microseconds, and optimizing CLI11 takes half a minute.
target_compile_options(plait PRIVATE -O0)
install(TARGETS plait)
