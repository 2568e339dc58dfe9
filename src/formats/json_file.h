// Care with the JSON in a model's files, which may come from anyone.
#pragma once
#include <filesystem>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "base/units.h"

namespace plait::formats {

// Several times the size of any real config, index or header.
inline constexpr std::int64_t kMaxJsonBytes = 32 * kMiB;

Json read_bounded_json(const std::filesystem::path& path);

// The start of a value, for a message: short, and with control characters escaped.
std::string excerpt(const Json& value);
std::string text_excerpt(std::string_view text);

}  // namespace plait::formats
