find_package(OpenSSL REQUIRED COMPONENTS Crypto)

plait_layer(openai USES engine PRIVATE OpenSSL::Crypto)
