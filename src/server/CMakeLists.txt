# Beast and Asio are header-only.
find_package(Boost 1.74 REQUIRED CONFIG)

plait_layer(server USES openai PRIVATE Boost::headers)
# Only these see Boost, which is slow to compile.
set_source_files_properties(connections.cpp http.cpp PROPERTIES UNITY_GROUP boost)

include(${PROJECT_SOURCE_DIR}/cmake/Page.cmake)
plait_embed_page(plait_server)
set_source_files_properties(page.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
