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
#include "formats/unread_keys.h"

namespace plait::formats::gguf {

// Throws an Error for a key that plait does not follow, unless PLAIT_IGNORE lists it.
void refuse_key(const Header& header, const std::string& key, const Json& value);

// A GGUF key, and transformers' name for it.
struct Setting {
  std::string_view gguf;
  std::string_view ours;
  bool required = true;
};

// Keys are given without the architecture's name and its dot. Faults throw an Error.
class Settings {
 public:
  explicit Settings(std::span<const Header> parts);  // The first has the keys.

  // Returns the full name of a key, and counts the key as read.
  std::string key(std::string_view suffix);
  bool has(std::string_view suffix);
  bool is_list(std::string_view suffix);

  // Also accepts a list that has the same number for every layer.
  double number(std::string_view suffix, std::optional<double> fallback = {});
  std::vector<float> numbers(std::string_view suffix);                   // A list's, or none.
  int count(std::string_view suffix, std::optional<int> fallback = {});  // 1 to 65,536.
  // As count(), but in a list, the layers that have none of the thing may have 0.
  int count_where_used(std::string_view suffix, std::optional<int> fallback = {});
  bool flag(std::string_view suffix, bool fallback);
  std::string text(std::string_view suffix, std::string_view fallback);

  int layers();  // The model's own. `block_count` also counts those of an MTP head, which follow.
  // These have a value for each of layers(), or none if the key is missing.
  std::vector<double> layer_numbers(std::string_view suffix);  // A lone number is for every layer.
  std::vector<bool> layer_flags(std::string_view suffix);

  // Some settings show only in the tensors. The shape is empty if there is no such tensor.
  std::vector<std::int64_t> shape_of(std::string_view tensor) const;
  // The same for the first layer that has the tensor, which is named without its "blk.N.".
  std::vector<std::int64_t> shape_in_some_layer(std::string_view tensor);
  bool layer_has(int layer, std::string_view module) const;
  // Reads a tensor that has a number for each of RoPE's frequencies.
  std::vector<float> factors(std::string_view tensor) const;

  // These accept a missing key, and refuse any other value.
  void require(std::string_view suffix, double value);
  void require_true(std::string_view suffix);

  void copy(std::span<const Setting> settings, Json& to);

  // Throws for a key of the architecture that was not read and is not known to be harmless.
  void refuse_unread_keys() const;
  void refuse_unread_keys(std::span<const HarmlessKey> harmless) const;
  [[noreturn]] void refuse(std::string_view suffix, std::string_view complaint);

 private:
  double common_number(std::string_view suffix, const std::vector<float>& numbers);
  int checked_count(std::string_view suffix, double value);

  std::span<const Header> parts_;
  const Header& header_;
  std::string prefix_;
  std::set<std::string> read_;
};

}  // namespace plait::formats::gguf
