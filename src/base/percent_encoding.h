// The escapes of URLs, for request paths and for the references in JSON schemas.
#pragma once
#include <string>
#include <string_view>

namespace plait {

// Turns each %XX into its byte. A percent sign that starts no such escape stays, and so does "+".
std::string percent_decode(std::string_view text);

}  // namespace plait
