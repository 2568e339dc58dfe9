#include "base/certificates.h"

#include <cstdlib>
#include <filesystem>
#include <string_view>
#include <vector>

#include "base/strings.h"

namespace plait {
namespace {

std::string first_variable_set(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value && *value) return value;
  }
  return "";
}

std::string first_that_exists(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    if (std::error_code ignored; std::filesystem::exists(path, ignored)) return path;
  }
  return "";
}

}  // namespace

Certificates trusted_certificates(const char* tls_library) {
  Certificates named{first_variable_set({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}),
                     first_variable_set({"SSL_CERT_DIR"})};
  if (!tls_library || !std::string_view(tls_library).starts_with("mbedTLS")) return named;
  if (named.file.empty()) {
    named.file = first_that_exists({
        "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Arch, NixOS
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora, RHEL, Amazon Linux
        "/etc/ssl/ca-bundle.pem",                             // SUSE
        "/etc/ssl/cert.pem",
    });
  }
  // OpenSSL takes a list, and skips folders that are missing. Mbed TLS takes one, which must exist.
  named.folder = first_that_exists(split_list(named.folder, ':'));
  return named;
}

}  // namespace plait
