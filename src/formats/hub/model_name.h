// The names and links by which people point to a model on the hub.
#pragma once
#include <optional>
#include <string>
#include <string_view>

namespace plait::formats::hub {

inline constexpr std::string_view kMainBranch = "main";

struct ModelName {
  std::string repository;  // "org/name"
  std::string revision = std::string(kMainBranch);
  std::string gguf;    // A type such as "Q4_K_M", or the path of a GGUF file, or empty.
  std::string folder;  // Set if a link leads to a subfolder, whose GGUF files are then meant.

  std::string to_string() const;  // The shortest spelling, such as "org/name@v2:Q8_0".
  std::string to_link() const;    // A spelling that is never taken for a path.
};

// Whether the text starts as only a link can, so that it is never taken for a path.
bool is_link(std::string_view text);

// Reads these forms, each of which may end in :TYPE or :FILE.gguf.
//
//   org/name[@REVISION]
//   hf://[models/]org/name[@REVISION][/PATH]
//   [https://]HOST/org/name[/(tree|blob|resolve|raw|commit)/REVISION[/PATH]]
//
// HOST is huggingface.co, hf.co or `endpoint`. Gives nothing for any other text, and throws an
// Error for a link to something on the hub that plait cannot run.
std::optional<ModelName> parse_model_name(std::string_view text, std::string_view endpoint);

}  // namespace plait::formats::hub
