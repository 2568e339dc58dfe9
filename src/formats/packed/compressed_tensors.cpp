#include "formats/packed/compressed_tensors.h"

#include <algorithm>

#include "base/json.h"
#include "formats/packed/module_set.h"

namespace plait::formats::packed {
namespace {

// Quants and zero points are both stored plus 8.
Packing read_integer_packing(const Config& weights) {
  if (weights.integer("num_bits", {1, 64}, 8) != 4) {
    weights.refuse("num_bits", "must be 4 for integers. Name the original model");
  }
  const Json order = weights.to_json().value("actorder", Json());
  const bool is_scattered = order == "group" || order == "dynamic" || order == true;
  if (is_scattered) weights.ignore("actorder");
  return {.layout = Packing::Layout::rows,
          .bits = 4,
          .group = weights.has("group_size") ? read_group(weights) : 0,
          .zero = weights.flag("symmetric", true) ? std::optional(8) : std::nullopt,
          .scattered = is_scattered};
}

}  // namespace

std::vector<Config> groups_with_weights(const Config& settings) {
  if (const auto sparsity = settings.section("sparsity_config")) {
    if (sparsity->text("format", "dense") != "dense") sparsity->unsupported("format", "dense");
    settings.ignore("sparsity_config");
  }
  std::vector<Config> found;
  const std::optional<Config> groups = settings.section("config_groups");
  const Json listed = groups ? groups->to_json() : Json::object();
  for (const auto& entry : listed.items()) {
    const std::optional<Config> group = groups->section(entry.key());
    if (!group) continue;
    group->ignore("targets");
    if (group->section("weights")) found.push_back(*group);
  }
  return found;
}

std::optional<Scheme> integer_scheme(const Config& settings) {
  if (settings.text("quant_method", "") != "compressed-tensors") return std::nullopt;
  const std::vector<Config> groups = groups_with_weights(settings);
  const auto has_integers = [](const Config& group) {
    return group.section("weights").value().text("type", "int") == "int";
  };
  if (groups.empty() || !std::ranges::all_of(groups, has_integers)) return std::nullopt;

  ModuleSet targets;
  std::optional<Packing> packing;
  for (const Config& group : groups) {
    const Packing own = read_integer_packing(group.section("weights").value());
    if (packing && own != *packing) group.refuse("weights", "must be the same in every group");
    packing = own;
    targets.add_all(group, "targets");
  }
  constexpr std::string_view kFormat = "pack-quantized";
  if (settings.text("format", kFormat) != kFormat) settings.unsupported("format", kFormat);
  ModuleSet left_out;
  left_out.add_all(settings, "ignore");
  const auto packs = [=](const program::Weight& weight) {
    using enum program::Weight::Role;
    return (weight.role == projection || weight.role == vocabulary) && !left_out.names(weight) &&
           (targets.has_class_of(weight) || targets.names(weight));
  };
  return Scheme{"W4A16", program::Quantization::f16, packing, packs};
}

}  // namespace plait::formats::packed
