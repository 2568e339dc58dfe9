#include "formats/lora/settings.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/json.h"

namespace plait::formats::lora {
namespace {

// Each of these is followed, or only bears on training, or shows in the adapter's tensors. Any
// other key makes LoRA compute something else, or is newer than this list.
constexpr std::string_view kHarmlessKeys[] = {"alpha_pattern",
                                              "auto_mapping",
                                              "base_model_name_or_path",
                                              "bias",
                                              "eva_config",
                                              "exclude_modules",
                                              "fan_in_fan_out",
                                              "inference_mode",
                                              "init_lora_weights",
                                              "layers_pattern",
                                              "layers_to_transform",
                                              "loftq_config",
                                              "lora_alpha",
                                              "lora_dropout",
                                              "megatron_core",
                                              "merge_weights",
                                              "modules_to_save",
                                              "peft_type",
                                              "peft_version",
                                              "qalora_group_size",
                                              "r",
                                              "rank_pattern",
                                              "revision",
                                              "runtime_config",
                                              "target_modules",
                                              "task_type",
                                              "unsloth_fixed",
                                              "use_rslora"};

// The other ways to start, PiSSA for one, change the base weights as well.
constexpr std::string_view kHarmlessStarts[] = {"gaussian", "eva", "orthogonal"};

const Config& checked(const Config& config) {
  if (config.text("peft_type") != "LORA") config.unsupported("peft_type", "LORA");
  const Json all = config.to_json();
  for (const auto& entry : all.items()) {
    const Json& value = entry.value();
    const bool is_set = value.is_boolean() ? value.get<bool>() : !value.empty();
    if (is_set && std::ranges::count(kHarmlessKeys, entry.key()) == 0) {
      config.unsupported(entry.key(),
                         "plain LoRA. Merge this adapter with PEFT, and name the result");
    }
  }
  constexpr const char* kStart = "init_lora_weights";
  if (const auto start = all.find(kStart);
      start != all.end() && start->is_string() &&
      std::ranges::count(kHarmlessStarts, config.text(kStart)) == 0) {
    config.unsupported(kStart, "true, false, gaussian, eva and orthogonal");
  }
  return config;
}

}  // namespace

Settings::Settings(const Config& config)
    : rank_(read_choice(checked(config), "r", "rank_pattern", {1, 1 << 14})),
      alpha_(read_choice(config, "lora_alpha", "alpha_pattern", {-1e9, 1e9})),
      rank_stabilized_(config.flag("use_rslora", false)) {}

Settings::Choice Settings::read_choice(const Config& config, std::string_view key,
                                       std::string_view patterns, Config::Range range) {
  constexpr double kPeftsDefault = 8;
  Choice choice{config.number(key, range, kPeftsDefault)};
  const std::optional<Config> section = config.section(patterns);
  const Json entries = section ? section->to_json() : Json::object();
  for (const auto& entry : entries.items()) {
    choice.exceptions.emplace_back(
        NamePattern(fmt::format(R"((.*\.)?({})$)", entry.key()), config, patterns),
        section->number(entry.key(), range));
  }
  return choice;
}

double Settings::Choice::of(const std::string& module) const {
  for (const auto& [pattern, value] : exceptions) {
    if (pattern.matches_start_of(module)) return value;
  }
  return usual;
}

int Settings::rank(const std::string& module) const { return static_cast<int>(rank_.of(module)); }

float Settings::scale(const std::string& module) const {
  const double size = rank(module);
  return static_cast<float>(alpha_.of(module) / (rank_stabilized_ ? std::sqrt(size) : size));
}

}  // namespace plait::formats::lora
