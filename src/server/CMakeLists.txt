# Beast and Asio are header-only.
find_package(Boost 1.74 REQUIRED CONFIG)

plait_layer(server USES openai PRIVATE Boost::headers)
