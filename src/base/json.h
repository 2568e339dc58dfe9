// JSON documents that keep their key order. This header is heavy: include it from few sources, and
// name the type in headers through base/json_fwd.h.
#pragma once
#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string_view>

#include "base/json_fwd.h"

namespace plait {

inline constexpr int kMaxJsonDepth = 128;

// Takes time linear in the text. Throws an Error that names `what` and the place of the fault.
// A document can take 30 times the memory of its text; `max_bytes` bounds, roughly, what it takes
// besides the characters of its strings.
Json parse_json(std::string_view text, std::string_view what, std::int64_t max_bytes = INT64_MAX);
Json read_json_file(const std::filesystem::path& path);

// Writes compact JSON, with U+FFFD for bytes that are not UTF-8. See also base/json_writer.h.
std::string dump_json(const Json& value);

}  // namespace plait
