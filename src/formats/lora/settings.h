// A PEFT adapter's adapter_config.json.
#pragma once
#include <string>
#include <utility>
#include <vector>

#include "formats/config.h"
#include "formats/lora/targets.h"
#include "formats/name_pattern.h"

namespace plait::formats::lora {

class Settings {
 public:
  // Throws an Error for a kind of adapter or a setting that is not supported.
  explicit Settings(const Config& config);

  // `module` is as the adapter's tensors spell it: "model.layers.0.self_attn.q_proj".
  bool is_target(const std::string& module) const { return targets_.include(module); }
  bool is_saved_whole(const std::string& module) const { return targets_.is_saved_whole(module); }
  int rank(const std::string& module) const;
  float scale(const std::string& module) const;

 private:
  // The value of the first pattern that matches the end of a module's name, or else the usual one.
  struct Choice {
    double usual;
    std::vector<std::pair<NamePattern, double>> exceptions;

    double of(const std::string& module) const;
  };

  static Choice read_choice(const Config& config, std::string_view key, std::string_view patterns,
                            Config::Range range);

  Choice rank_;
  Choice alpha_;
  bool rank_stabilized_;
  Targets targets_;
};

}  // namespace plait::formats::lora
