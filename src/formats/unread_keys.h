// Keeps a settings file from being followed only in part. A reader first reads every key that it
// follows, and then calls refuse_unread_keys() with its one list of the keys that are harmless.
#pragma once
#include <filesystem>
#include <span>
#include <string_view>

#include "base/ignored_names.h"
#include "formats/config.h"

namespace plait::formats {

// A key that cannot change the result.
struct HarmlessKey {
  // The key's path, with dots between sections. A `*` stands for any text, dots included.
  std::string_view pattern;
  // If not empty, the key is harmless only at this value, written as JSON: "1.0", "false". List a
  // key once for each such value.
  std::string_view only_at = {};  // NOLINT(*-redundant-member-init): lets a list leave it out.
};

// Throws an Error if `config`, or a section of it that was opened, has a key that no getter has
// read and that neither `harmless` nor PLAIT_IGNORE lists. Keys that are null, [] or {} pass. The
// message starts "FILE: KEY is VALUE, a setting that plait does not follow. `cure`."
void refuse_unread_keys(const Config& config, std::span<const HarmlessKey> harmless,
                        std::string_view cure);

// Whether `folder` is a converted model of format 1. The release that wrote those passed over
// unknown keys in the files that it copied, and they must open with every later release.
bool keeps_unknown_keys(const std::filesystem::path& folder);

bool is_harmless(const Config::UnreadKey& key, std::span<const HarmlessKey> harmless);

}  // namespace plait::formats
