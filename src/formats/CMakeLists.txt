find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

plait_layer(formats USES base program PRIVATE CURL::libcurl OpenSSL::Crypto)
