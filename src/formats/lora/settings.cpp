#include "formats/lora/settings.h"

#include <cmath>

#include "base/error.h"
#include "base/json.h"
#include "formats/unread_keys.h"

namespace plait::formats::lora {
namespace {

// clang-format off
constexpr HarmlessKey kHarmlessAdapterKeys[] = {
    // These bear only on training, or describe where the adapter came from.
    {"auto_mapping"}, {"base_model_name_or_path"}, {"revision"}, {"task_type"}, {"*_version"},
    {"inference_mode"}, {"lora_dropout"}, {"eva_config"}, {"loftq_config"}, {"megatron_core"},
    {"merge_weights"}, {"qalora_group_size"}, {"runtime_config"}, {"unsloth_*"}, {"lorap_*"},
    {"lora_dtype"},
    // The adapter's tensors show these.
    {"bias"}, {"fan_in_fan_out"},
    // Other initializations, such as PiSSA, change the base weights as well.
    {"init_lora_weights", "true"}, {"init_lora_weights", R"("gaussian")"},
    {"init_lora_weights", R"("eva")"}, {"init_lora_weights", R"("orthogonal")"},
    // PEFT saves a switch for every variant of LoRA that it knows, and each version knows more.
    {"*", "false"},
};
// clang-format on

const Config& checked_type(const Config& config) {
  if (config.text("peft_type") != "LORA") config.unsupported("peft_type", "LORA");
  return config;
}

}  // namespace

Settings::Settings(const Config& config)
    : rank_(read_choice(checked_type(config), "r", "rank_pattern", {1, 1 << 14})),
      alpha_(read_choice(config, "lora_alpha", "alpha_pattern", {-1e9, 1e9})),
      rank_stabilized_(config.flag("use_rslora", false)),
      targets_(config) {
  refuse_unread_keys(config, kHarmlessAdapterKeys,
                     "Merge this adapter with PEFT's merge_and_unload(), and name the result");
}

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
  config.ignore(patterns);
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
