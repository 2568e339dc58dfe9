// The parts of http.h that need no libcurl.
#include <fmt/core.h>

#include <cctype>

#include "formats/hub/http.h"

namespace plait::formats::hub {

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

std::string escape(std::string_view text, std::string_view plain) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_plain = (byte < 0x80 && std::isalnum(byte) != 0) || c == '-' || c == '.' ||
                          c == '_' || plain.find(c) != plain.npos;
    escaped += is_plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

}  // namespace plait::formats::hub
