#include "formats/gguf/settings.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/error.h"
#include "base/json.h"
#include "formats/gguf/tensor.h"
#include "formats/json_file.h"
#include "formats/unread_keys.h"

namespace plait::formats::gguf {
namespace {

// Keys are listed without the architecture's name. One that the architecture reads never gets here.
// clang-format off
constexpr HarmlessKey kHarmlessArchitectureKeys[] = {
    // These repeat what the tensors or other keys say.
    {"vocab_size"}, {"tensor_data_layout"}, {"rope.scaling.finetuned"},
    // The converter copies these from any config that has them, but llama.cpp reads them only for
    // the architectures that plait reads them for.
    {"expert_used_count"}, {"expert_feed_forward_length"}, {"use_parallel_residual"},
    {"attention.head_count_kv"}, {"attention.key_length"}, {"attention.value_length"},
    {"attention.layer_norm_epsilon"}, {"attention.layer_norm_rms_epsilon"},
    // This holds either `attention_factor` or `attn_factor`, which mean different things. llama.cpp
    // does not read it for any of these architectures.
    {"rope.scaling.yarn_attn_factor"},
    // These belong to a vision encoder, which a text prompt never runs.
    {"vision.*"}, {"mm.*"},
    // These are features that plait lacks, at the values that turn them off.
    {"rope.scaling.yarn_ext_factor", "1"}, {"rope.scaling.yarn_log_multiplier", "0"},
    {"attention.max_alibi_bias", "0"}, {"attention.clamp_kqv", "0"},
    {"attention.sliding_window", "0"}, {"attn_logit_softcapping", "0"},
    {"final_logit_softcapping", "0"},
    {"expert_shared_feed_forward_length", "0"}, {"expert_shared_count", "0"},
    {"expert_group_*count", "0"}, {"expert_group_*count", "1"}, {"expert_weights_scale", "1"},
    {"expert_gating_func", "1"},  // 1 means softmax.
};
// clang-format on

}  // namespace

void refuse_key(const Header& header, const std::string& key, const Json& value) {
  if (is_ignored_by_user(key)) return;
  fail(
      "{0} sets {1} to {2}, which plait does not support. Name the Hugging Face model that it was "
      "converted from. To run without the setting, set PLAIT_IGNORE to {1}.",
      header.view.name, text_excerpt(key), excerpt(value));
}

Settings::Settings(std::span<const Header> parts)
    : parts_(parts),
      header_(parts[0]),
      prefix_(header_.metadata.text("general.architecture") + ".") {}

std::string Settings::key(std::string_view suffix) {
  return *read_.insert(prefix_ + std::string(suffix)).first;
}

bool Settings::has(std::string_view suffix) { return header_.metadata.has(key(suffix)); }

bool Settings::is_list(std::string_view suffix) { return header_.lists.contains(key(suffix)); }

double Settings::number(std::string_view suffix, std::optional<double> fallback) {
  constexpr Config::Range kAnyRange{-1, 1e15};  // The family checks the range that it needs.
  if (!is_list(suffix)) return header_.metadata.number(key(suffix), kAnyRange, fallback);
  return common_number(suffix, read_numbers(header_, key(suffix)));
}

double Settings::common_number(std::string_view suffix, const std::vector<float>& numbers) {
  if (numbers.empty() ||
      std::ranges::adjacent_find(numbers, std::not_equal_to{}) != numbers.end()) {
    header_.metadata.refuse(key(suffix),
                            "differs from layer to layer, which plait does not support");
  }
  return numbers[0];
}

int Settings::count(std::string_view suffix, std::optional<int> fallback) {
  return checked_count(suffix, number(suffix, fallback));
}

int Settings::count_where_used(std::string_view suffix, std::optional<int> fallback) {
  if (!is_list(suffix)) return count(suffix, fallback);
  std::vector<float> numbers = read_numbers(header_, key(suffix));
  std::erase(numbers, 0.0F);
  if (numbers.empty() && fallback) return *fallback;
  return checked_count(suffix, numbers.empty() ? 0 : common_number(suffix, numbers));
}

bool Settings::layer_has(int layer, std::string_view module) const {
  return !shape_of(fmt::format("blk.{}.{}.weight", layer, module)).empty();
}

int Settings::checked_count(std::string_view suffix, double value) {
  constexpr int kMax = 1 << 16;
  if (!(value >= 1 && value <= kMax) || value != std::floor(value)) {
    header_.metadata.refuse(
        key(suffix), fmt::format("is {}, but must be a whole number from 1 to {}", value, kMax));
  }
  return static_cast<int>(value);
}

bool Settings::flag(std::string_view suffix, bool fallback) {
  return header_.metadata.flag(key(suffix), fallback);
}

std::string Settings::text(std::string_view suffix, std::string_view fallback) {
  return header_.metadata.text(key(suffix), fallback);
}

int Settings::layers() {
  const int blocks = count("block_count");
  return blocks - header_.metadata.integer(key("nextn_predict_layers"), {0, blocks - 1.0}, 0);
}

std::vector<double> Settings::layer_numbers(std::string_view suffix) {
  if (!has(suffix)) return {};
  if (!is_list(suffix)) return std::vector(layers(), number(suffix));
  const std::vector<float> numbers = read_numbers(header_, key(suffix));
  if (const int blocks = count("block_count");
      std::ssize(numbers) != blocks && std::ssize(numbers) != layers()) {
    header_.metadata.refuse(
        key(suffix), fmt::format("lists {} layers, but block_count is {}", numbers.size(), blocks));
  }
  return {numbers.begin(), numbers.begin() + layers()};
}

std::vector<bool> Settings::layer_flags(std::string_view suffix) {
  const std::vector<double> flags = layer_numbers(suffix);
  return {flags.begin(), flags.end()};
}

std::vector<std::int64_t> Settings::shape_of(std::string_view tensor) const {
  for (const Header& part : parts_) {
    const auto found = part.tensors.find(tensor);
    if (found != part.tensors.end()) return found->second.shape;
  }
  return {};
}

std::vector<float> Settings::factors(std::string_view tensor) const {
  constexpr std::int64_t kMaxFrequencies = 1024;
  for (const Header& part : parts_) {
    if (!part.tensors.contains(tensor)) continue;
    const auto stored = make_tensor(part, std::string(tensor));
    if (stored->shape().size() != 1 || stored->shape()[0] > kMaxFrequencies) {
      fail("{}: {} does not have one value for each frequency.", part.view.name, tensor);
    }
    std::vector<float> values(stored->shape()[0]);
    stored->read(0, values);
    return values;
  }
  fail("{} is not a whole model: it lacks {}.", header_.view.name, tensor);
}

std::vector<std::int64_t> Settings::shape_in_some_layer(std::string_view tensor) {
  std::vector<std::int64_t> shape;
  for (int layer = 0, end = layers(); layer < end && shape.empty(); ++layer) {
    shape = shape_of(fmt::format("blk.{}.{}", layer, tensor));
  }
  return shape;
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
    if (!setting.required && !has(setting.gguf)) continue;
    to[std::string(setting.ours)] = setting.gguf == "block_count" ? layers() : number(setting.gguf);
  }
}

std::vector<float> Settings::numbers(std::string_view suffix) {
  return read_numbers(header_, key(suffix));
}

void Settings::refuse(std::string_view suffix, std::string_view complaint) {
  header_.metadata.refuse(key(suffix), complaint);
}

void Settings::refuse_unread_keys() const { refuse_unread_keys(kHarmlessArchitectureKeys); }

void Settings::refuse_unread_keys(std::span<const HarmlessKey> harmless) const {
  const Json metadata = header_.metadata.to_json();
  for (const std::string& name : header_.keys) {
    if (!name.starts_with(prefix_) || read_.contains(name)) continue;
    const Json& value = metadata[name];
    if (is_harmless({name.substr(prefix_.size()), name, value}, harmless)) continue;
    refuse_key(header_, name, value);
  }
}

}  // namespace plait::formats::gguf
