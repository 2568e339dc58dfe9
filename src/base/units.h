// Sizes and counts as people write them.
#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace plait {

inline constexpr std::int64_t kKiB = 1024;
inline constexpr std::int64_t kMiB = 1024 * kKiB;
inline constexpr std::int64_t kGiB = 1024 * kMiB;

std::string format_bytes(std::int64_t bytes);  // "1.50 GiB"
std::string format_count(std::int64_t count);  // "12,288"

// Reads "8GiB", "1.5 gb", "512M" or "4096". GB is decimal; GiB and a bare G are binary.
std::optional<std::int64_t> parse_bytes(std::string_view text);

}  // namespace plait
