// The two checksums that the hub names its files by.
#pragma once
#include <filesystem>
#include <string_view>

namespace plait::formats::hub {

bool is_sha1(std::string_view text);  // In lower-case hex, as is a commit's id.

// A large file's SHA-256, or the SHA-1 that Git gives a small one.
bool is_checksum(std::string_view text);

bool has_checksum(const std::filesystem::path& path, std::string_view checksum);

}  // namespace plait::formats::hub
