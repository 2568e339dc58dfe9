// Which modules PEFT puts an adapter on. It skips the saved tensors of any other module.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "formats/config.h"
#include "formats/name_pattern.h"

namespace plait::formats::lora {

class Targets {
 public:
  // Reads target_modules, exclude_modules, modules_to_save, layers_to_transform and layers_pattern.
  explicit Targets(const Config& config);

  bool include(const std::string& module) const;
  bool is_saved_whole(const std::string& module) const;  // Whether modules_to_save has it.

 private:
  // PEFT takes either one regular expression for the whole name, or a list of its last parts.
  struct Selector {
    std::optional<NamePattern> pattern;
    std::vector<std::string> names;

    Selector(const Config& config, const std::string& key);
    bool matches(const std::string& module) const;
  };

  Selector targeted_;
  Selector excluded_;
  std::vector<NamePattern> saved_whole_;
  std::vector<NamePattern> layers_;  // Empty if the adapter is not limited to some layers.
};

}  // namespace plait::formats::lora
