// Base64, as in RFC 4648. The libraries need it on platforms where they link no OpenSSL.
#pragma once
#include <cstddef>
#include <span>
#include <string>

namespace plait {

std::string to_base64(std::span<const std::byte> bytes);

}  // namespace plait
