#include "grammar/one_of.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/json.h"

namespace plait::grammar {
namespace {

// A discriminator is a required key with listed values, or, if it has no key, the value itself.
using Discriminator = std::optional<std::string>;
using Tags = std::vector<std::string>;

// Equal values get equal tags. Unequal ones may too, which only costs a closer look.
Tags tags_of(const std::vector<const Json*>& values) {
  Tags tags;
  for (const Json* value : values) {
    if (value->is_number()) {
      tags.push_back(fmt::format("{}", value->get<double>() + 0.0));
    } else {
      tags.push_back(value->is_structured() ? "" : value->dump());
    }
  }
  return tags;
}

std::map<Discriminator, Tags> discriminators_of(SchemaLogic& logic, const Conjunction& branch) {
  const Shape shape = logic.shape_of(branch);
  if (shape.values) return {{std::nullopt, tags_of(*shape.values)}};
  std::map<Discriminator, Tags> found;
  for (size_t place = 0; shape.types == kObject && place < shape.keys.size(); ++place) {
    if (!shape.is_required[place]) continue;
    const Shape member = logic.shape_of(logic.of_member(shape, shape.keys[place]));
    if (member.values) found[shape.keys[place]] = tags_of(*member.values);
  }
  return found;
}

// Gives each branch's tags under the discriminator that has the most different ones.
std::vector<std::optional<Tags>> best_tags(SchemaLogic& logic,
                                           std::span<const Conjunction> chosen) {
  std::vector<std::map<Discriminator, Tags>> by_branch;
  std::map<Discriminator, std::set<std::string>> seen;
  for (const Conjunction& branch : chosen) {
    by_branch.push_back(discriminators_of(logic, branch));
    for (const auto& [key, tags] : by_branch.back()) seen[key].insert(tags.begin(), tags.end());
  }
  const auto best =
      std::ranges::max_element(seen, {}, [](const auto& entry) { return entry.second.size(); });
  std::vector<std::optional<Tags>> tags(chosen.size());
  for (size_t branch = 0; best != seen.end() && branch < chosen.size(); ++branch) {
    if (auto own = by_branch[branch].extract(best->first)) tags[branch] = std::move(own.mapped());
  }
  return tags;
}

}  // namespace

// Branches with different tags need no proof, so a tagged union is checked in linear time.
std::set<std::pair<size_t, size_t>> overlapping_branches(SchemaLogic& logic,
                                                         const Shape::Keyword& keyword,
                                                         std::span<const Conjunction> chosen) {
  const std::vector<std::optional<Tags>> tags = best_tags(logic, chosen);
  std::vector<size_t> untagged;
  std::map<std::string_view, std::vector<size_t>> by_tag;
  for (size_t branch = 0; branch < chosen.size(); ++branch) {
    if (!tags[branch]) {
      untagged.push_back(branch);
      continue;
    }
    for (const std::string& tag : *tags[branch]) {
      if (by_tag[tag].empty() || by_tag[tag].back() != branch) by_tag[tag].push_back(branch);
    }
  }
  std::vector<size_t> all(chosen.size());
  std::iota(all.begin(), all.end(), 0);

  std::set<std::pair<size_t, size_t>> overlaps;
  for (size_t branch = 0; branch < chosen.size(); ++branch) {
    const auto check_against = [&](const std::vector<size_t>& others) {
      for (const size_t other : others) {
        if (other == branch) continue;
        Conjunction both = chosen[branch];
        both.schemas.push_back(&(*keyword.value)[other]);
        if (!logic.is_impossible(both)) overlaps.emplace(branch, other);
      }
    };
    check_against(tags[branch] ? untagged : all);
    if (!tags[branch]) continue;
    for (const std::string& tag : std::set(tags[branch]->begin(), tags[branch]->end())) {
      check_against(by_tag[tag]);
    }
  }
  return overlaps;
}

}  // namespace plait::grammar
