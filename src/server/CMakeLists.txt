# Beast and Asio are header-only.
find_package(Boost 1.74 REQUIRED CONFIG)

plait_layer(server USES openai PRIVATE Boost::headers)
set_source_files_properties(http.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
