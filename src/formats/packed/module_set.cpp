#include "formats/packed/module_set.h"

#include <algorithm>

#include "base/ignored_names.h"
#include "formats/checkpoint.h"

namespace plait::formats::packed {

void ModuleSet::add(const std::string& entry, const Config& settings, std::string_view key) {
  if (entry.starts_with("re:")) {
    expressions_.emplace_back(entry.substr(3), settings, key);
  } else if (entry.find('*') != entry.npos) {
    wildcards_.push_back(entry);
  } else {
    names_.insert(entry);
  }
}

void ModuleSet::add_all(const Config& settings, std::string_view key) {
  for (const std::string& entry : settings.texts(key)) add(entry, settings, key);
}

bool ModuleSet::has_class_of(const program::Weight& weight) const {
  const std::string& name = weight.tensor.name;
  const bool is_linear = weight.role == program::Weight::Role::projection ||
                         name == "lm_head.weight" || name == "embed_out.weight";
  return names_.contains(is_linear ? "Linear" : "Embedding");
}

bool ModuleSet::names(const program::Weight& weight, bool by_parent) const {
  for (const std::string& tensor : spellings_of(weight.tensor.name)) {
    const std::string_view module = std::string_view(tensor).substr(0, tensor.rfind('.'));
    for (size_t end = tensor.find('.'); end != tensor.npos; end = tensor.find('.', end + 1)) {
      if ((by_parent || end == module.size()) && names_.contains(module.substr(0, end))) {
        return true;
      }
    }
    const auto fits = [&](const std::string& each) { return matches_wildcard(each, module); };
    const auto matches = [&](const NamePattern& each) { return each.matches_start_of(module); };
    if (std::ranges::any_of(wildcards_, fits) || std::ranges::any_of(expressions_, matches)) {
      return true;
    }
  }
  return false;
}

}  // namespace plait::formats::packed
