find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)

plait_layer(formats USES base program PRIVATE PkgConfig::PCRE2)
if(PLAIT_HUB)
  find_package(CURL REQUIRED)
  find_package(OpenSSL REQUIRED COMPONENTS Crypto)
  target_link_libraries(plait_formats PRIVATE CURL::libcurl OpenSSL::Crypto)
  set_source_files_properties(hub/absent.cpp PROPERTIES HEADER_FILE_ONLY ON)
else()
  set_source_files_properties(hub/http.cpp hub/checksum.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()
set_source_files_properties(converted/weights_writer.cpp PROPERTIES COMPILE_DEFINITIONS
  PLAIT_VERSION="${PROJECT_VERSION}")
