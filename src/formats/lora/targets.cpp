#include "formats/lora/targets.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"

namespace plait::formats::lora {

Targets::Selector::Selector(const Config& config, const std::string& key)
    : names(config.texts(key)) {
  if (!config.to_json()[key].is_string()) return;
  // "all-linear" leaves out the embedding and the output layer.
  pattern.emplace(names[0] == "all-linear"
                      ? R"((?!(.*\.)?(lm_head|embed_out|embed_in|embed_tokens|wte|wpe)$))"
                      : fmt::format("({})$", names[0]),
                  config, key);
  names.clear();
}

bool Targets::Selector::matches(const std::string& module) const {
  if (pattern) return pattern->matches_start_of(module);
  return std::ranges::any_of(names, [&](const std::string& name) {
    return module == name || module.ends_with("." + name);
  });
}

Targets::Targets(const Config& config)
    : targeted_(config, "target_modules"), excluded_(config, "exclude_modules") {
  for (const std::string& name : config.texts("modules_to_save")) {
    saved_whole_.emplace_back(fmt::format(R"((.*\.)?{}($|\.))", name), config, "modules_to_save");
  }

  std::string numbers;
  for (const int layer : config.integers("layers_to_transform", {0, 1 << 16})) {
    numbers += fmt::format("{}{}", numbers.empty() ? "" : "|", layer);
  }
  std::vector<std::string> lists = config.texts("layers_pattern");
  std::erase(lists, "");
  if (numbers.empty()) return;
  if (lists.empty()) lists = {R"(.*?\.[^.]*)"};
  // The atomic group takes the first number in a name, which is the layer's and not an expert's.
  for (const std::string& list : lists) {
    layers_.emplace_back(fmt::format(R"((?>(.*?\.)??{}\.(?=\d+\.))({})\.)", list, numbers), config,
                         "layers_pattern");
  }
}

bool Targets::is_saved_whole(const std::string& module) const {
  return std::ranges::any_of(
      saved_whole_, [&](const NamePattern& each) { return each.matches_start_of(module); });
}

bool Targets::include(const std::string& module) const {
  const auto matches = [&](const NamePattern& each) { return each.matches_start_of(module); };
  if (excluded_.matches(module) || is_saved_whole(module)) return false;
  if (targeted_.pattern) return targeted_.matches(module);
  // With no list, PEFT takes its defaults for the model, and those are the modules that it saved.
  if (targeted_.names.empty() || std::ranges::count(targeted_.names, module) > 0) return true;
  return targeted_.matches(module) && (layers_.empty() || std::ranges::any_of(layers_, matches));
}

}  // namespace plait::formats::lora
