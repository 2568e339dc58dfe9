// The two checksums that the hub names its files by.
#pragma once
#include <filesystem>
#include <string_view>

namespace plait::formats::hub {

// Both must be in lower-case hex. A commit's id is a SHA-1. A file's checksum is its SHA-256 if it
// is in Git LFS, and otherwise the SHA-1 that Git gives it.
bool is_sha1(std::string_view text);
bool is_checksum(std::string_view text);

bool has_checksum(const std::filesystem::path& path, std::string_view checksum);

}  // namespace plait::formats::hub
