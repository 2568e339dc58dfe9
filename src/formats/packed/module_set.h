// Some of a model's modules: by class, name, parent's name, wildcard or regular expression.
#pragma once
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/config.h"
#include "formats/name_pattern.h"
#include "program/weight.h"

namespace plait::formats::packed {

class ModuleSet {
 public:
  void add(const std::string& entry, const Config& settings, std::string_view key);
  void add_all(const Config& settings, std::string_view key);

  bool empty() const { return names_.empty() && wildcards_.empty() && expressions_.empty(); }
  bool has_class_of(const program::Weight& weight) const;
  // With `by_parent`, a module's name stands for those inside it too.
  bool names(const program::Weight& weight, bool by_parent = false) const;

 private:
  std::set<std::string, std::less<>> names_;
  std::vector<std::string> wildcards_;
  std::vector<NamePattern> expressions_;
};

}  // namespace plait::formats::packed
