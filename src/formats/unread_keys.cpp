#include "formats/unread_keys.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "formats/converted/manifest.h"
#include "formats/json_file.h"

namespace plait::formats {

bool keeps_unknown_keys(const std::filesystem::path& folder) {
  const std::filesystem::path manifest = folder / converted::kManifestFile;
  std::error_code ignored;
  return exists(manifest, ignored) && converted::read_manifest(manifest).version == 1;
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
