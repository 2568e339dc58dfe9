# Beast and Asio are header-only. Only http/ includes them, because they are slow to compile.
find_package(Boost 1.74 REQUIRED CONFIG)

plait_layer(server USES api PRIVATE Boost::headers)
if(WIN32)
  target_link_libraries(plait_server PUBLIC ws2_32 mswsock)
endif()

include(${PROJECT_SOURCE_DIR}/cmake/Page.cmake)
plait_embed_page(plait_server)
set_source_files_properties(page.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
