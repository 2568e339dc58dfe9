// The keys that clients may send, and whose request each makes it.
#pragma once
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/http.h"

namespace plait::server {

bool can_be_sent(std::string_view key);  // It is so if it has only printable ASCII, and no space.

// A key file has a key on each line, and comments from a # at the start of a word. These throw
// UsageError, which never quotes a key.
std::vector<std::string> parse_key_file(std::string_view text, std::string_view name);
std::vector<std::string> read_key_file(const std::filesystem::path& path);

bool has_a_key(const http::RequestHeader& header);

// Gives nothing unless the request has one of the keys. An owner is 16 digits, which are the same
// at every start.
std::optional<std::string> owner_of(const http::RequestHeader& header,
                                    std::span<const std::string> keys);

}  // namespace plait::server
