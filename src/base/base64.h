// Base64, as in RFC 4648. The libraries need it on platforms where they link no OpenSSL.
#pragma once
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace plait {

std::string to_base64(std::span<const std::byte> bytes);
std::optional<std::string> from_base64(std::string_view text);  // It fails on other characters.
// Also takes the alphabet for URLs, white space anywhere, and padded pieces that were joined.
std::optional<std::string> from_any_base64(std::string_view text);

}  // namespace plait
