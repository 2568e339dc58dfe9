// Whom HTTPS trusts.
#pragma once
#include <string>

namespace plait {

// What is empty is left to libcurl's default.
struct Certificates {
  std::string file;
  std::string folder;
};

// Those that the environment names. A package for Linux has Mbed TLS and no default, so it is also
// given this distribution's bundle. `tls_library` is libcurl's name for it, and may be null.
Certificates trusted_certificates(const char* tls_library);

}  // namespace plait
