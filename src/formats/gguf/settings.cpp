#include "formats/gguf/settings.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "formats/json_file.h"

namespace plait::formats::gguf {

Settings::Settings(const Header& header)
    : header_(header), prefix_(header.metadata.text("general.architecture") + ".") {}

std::string Settings::key(std::string_view suffix) {
  return *read_.insert(prefix_ + std::string(suffix)).first;
}

bool Settings::has(std::string_view suffix) { return header_.metadata.has(key(suffix)); }

bool Settings::is_list(std::string_view suffix) { return header_.lists.contains(key(suffix)); }

double Settings::number(std::string_view suffix, std::optional<double> fallback) {
  constexpr Config::Range kAnyRange{-1, 1e15};  // Whoever uses it checks more closely.
  if (!is_list(suffix)) return header_.metadata.number(key(suffix), kAnyRange, fallback);
  const std::vector<float> numbers = read_numbers(header_, key(suffix));
  if (numbers.empty() ||
      std::ranges::adjacent_find(numbers, std::not_equal_to{}) != numbers.end()) {
    header_.metadata.refuse(key(suffix),
                            "differs from layer to layer, which plait does not support");
  }
  return numbers[0];
}

int Settings::count(std::string_view suffix, std::optional<int> fallback) {
  constexpr int kMax = 1 << 16;
  const double value = number(suffix, fallback);
  if (!(value >= 1 && value <= kMax) || value != std::floor(value)) {
    header_.metadata.refuse(
        key(suffix), fmt::format("is {}, but must be a whole number from 1 to {}", value, kMax));
  }
  return static_cast<int>(value);
}

bool Settings::flag(std::string_view suffix, bool fallback) {
  return header_.metadata.flag(key(suffix), fallback);
}

std::vector<bool> Settings::layer_flags(std::string_view suffix) {
  if (!has(suffix)) return {};
  const std::vector<float> flags = read_numbers(header_, key(suffix));
  if (const int layers = count("block_count"); std::ssize(flags) != layers) {
    header_.metadata.refuse(
        key(suffix), fmt::format("lists {} layers, but block_count is {}", flags.size(), layers));
  }
  return {flags.begin(), flags.end()};
}

void Settings::require(std::string_view suffix, double value) {
  if (number(suffix, value) == value) return;
  header_.metadata.unsupported(key(suffix), fmt::format("{}", value));
}

void Settings::require_true(std::string_view suffix) {
  if (!flag(suffix, true)) header_.metadata.unsupported(key(suffix), "true");
}

void Settings::copy(std::span<const Setting> settings, Json& to) {
  for (const Setting& setting : settings) {
    if (setting.required || has(setting.gguf)) to[std::string(setting.ours)] = number(setting.gguf);
  }
}

void Settings::report_unread_keys() {
  for (const std::string& name : header_.keys) {
    if (!name.starts_with(prefix_) || read_.contains(name)) continue;
    if (name.starts_with(prefix_ + "rope.")) {
      fail("{} sets {}, which plait does not support.", header_.view.name, text_excerpt(name));
    }
    log::warning("{} sets {}, which plait has no use for in this architecture.", header_.view.name,
                 text_excerpt(name));
  }
}

}  // namespace plait::formats::gguf
