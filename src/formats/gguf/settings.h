// The keys of a GGUF file that begin with its architecture's name, and which of them were read.
#pragma once
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "formats/gguf/header.h"

namespace plait::formats::gguf {

struct Setting {
  std::string_view gguf;
  std::string_view ours;
  bool required = true;
};

// Keys are given without the architecture's name and its dot. Faults throw an Error.
class Settings {
 public:
  explicit Settings(const Header& header);

  // The whole name of a key, which now counts as read.
  std::string key(std::string_view suffix);
  bool has(std::string_view suffix);
  bool is_list(std::string_view suffix);

  // A list counts if it has the same number for every layer.
  double number(std::string_view suffix, std::optional<double> fallback = {});
  int count(std::string_view suffix, std::optional<int> fallback = {});  // 1 to 65,536.
  bool flag(std::string_view suffix, bool fallback);
  std::vector<bool> layer_flags(std::string_view suffix);  // Empty if the key is missing.

  // These accept a missing key, and refuse any other value.
  void require(std::string_view suffix, double value);
  void require_true(std::string_view suffix);

  void copy(std::span<const Setting> settings, Json& to);

  // Refuses those about RoPE, and warns of the others.
  void report_unread_keys();

 private:
  const Header& header_;
  std::string prefix_;
  std::set<std::string> read_;
};

}  // namespace plait::formats::gguf
