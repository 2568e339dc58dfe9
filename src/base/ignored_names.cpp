#include "base/ignored_names.h"

#include <algorithm>
#include <cstdlib>

#include "base/strings.h"

namespace plait {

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

}  // namespace plait
