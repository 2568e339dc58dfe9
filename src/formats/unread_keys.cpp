#include "formats/unread_keys.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "formats/json_file.h"

namespace plait::formats {

bool matches_wildcard(std::string_view pattern, std::string_view text) {
  size_t star = pattern.find('*');
  if (star == pattern.npos) return pattern == text;
  if (!text.starts_with(pattern.substr(0, star))) return false;
  // Taking each part at its first occurrence leaves the most text for the parts after it.
  size_t matched = star;
  while (true) {
    pattern.remove_prefix(star + 1);
    text.remove_prefix(matched);
    star = pattern.find('*');
    if (star == pattern.npos) return text.ends_with(pattern);
    const size_t found = text.find(pattern.substr(0, star));
    if (found == text.npos) return false;
    matched = found + star;
  }
}

bool is_ignored_by_user(std::string_view name) {
  const char* list = std::getenv("PLAIT_IGNORE");
  return list != nullptr &&
         std::ranges::any_of(split_list(list, ','), [&](std::string_view pattern) {
           return matches_wildcard(pattern, name);
         });
}

bool is_harmless(const Config::UnreadKey& key, std::span<const HarmlessKey> harmless) {
  if (is_ignored_by_user(key.path)) return true;
  return std::ranges::any_of(harmless, [&](const HarmlessKey& entry) {
    return matches_wildcard(entry.pattern, key.path) &&
           (entry.only_at.empty() || Json::parse(entry.only_at) == key.value);
  });
}

void refuse_unread_keys(const Config& config, std::span<const HarmlessKey> harmless,
                        std::string_view cure) {
  constexpr int kMaxNamed = 8;
  std::string complaint;
  std::string names;
  int count = 0;
  config.for_each_unread([&](const Config::UnreadKey& key) {
    if (count == kMaxNamed || is_harmless(key, harmless)) return;
    if (count++ == 0) complaint = fmt::format("{} is {}", key.name, excerpt(key.value));
    names += (count == 1 ? "" : ",") + key.path;
  });
  if (count == 0) return;
  fail("{}, a setting that plait does not follow. {}. To run without {}, set PLAIT_IGNORE to {}.",
       complaint, cure, count == 1 ? "it" : "it and the like", text_excerpt(names));
}

}  // namespace plait::formats
