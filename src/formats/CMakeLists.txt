find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)

plait_layer(formats USES base program PRIVATE CURL::libcurl OpenSSL::Crypto PkgConfig::PCRE2)
set_source_files_properties(converted/weights_writer.cpp PROPERTIES COMPILE_DEFINITIONS
  PLAIT_VERSION="${PROJECT_VERSION}")
