#include "formats/vision/tower_tensors.h"

#include <algorithm>
#include <functional>

#include "formats/raw_tensor.h"
#include "formats/tensor_views.h"

namespace plait::formats {
namespace {

// These are made in order, at the start of a name.
constexpr std::pair<std::string_view, std::string_view> kTowerRenames[] = {
    {"model.", ""},
    {"vision_model.", "vision_tower."},
    {"vision_embed_tokens.img_processor.", "vision_tower."},
    {"vision_tower.vision_model.", "vision_tower."},
    {"vision_embedder.", "embed_vision."},
    {"embed_vision.multimodal_embedder.", "embed_vision."},
};

constexpr std::string_view kTowerPrefixes[] = {
    "connector.",           "embed_vision.", "multi_modal_projector.",
    "vision_embed_tokens.", "vision_tower.", "visual."};

TensorPointer as_matrix(TensorPointer stored, const program::Weight& weight) {
  const program::Tensor& tensor = weight.tensor;
  // A view reads parts of rows, as a transposition does, whatever the type.
  if (tensor.transposed) return view_values(std::move(stored), std::identity());
  const std::vector<std::int64_t>& shape = stored->shape();
  const std::vector<std::int64_t> wanted = {std::max(tensor.total_rows, weight.rows),
                                            weight.columns};
  const bool fits = weight.role != program::Weight::Role::vector && shape.size() > 2 &&
                    element_count(shape) == element_count(wanted) &&
                    (shape.front() == wanted[0] || shape.back() == wanted[1]);
  return fits ? view_as(std::move(stored), wanted) : stored;
}

}  // namespace

std::string name_in_tower(std::string name) {
  for (const auto& [theirs, ours] : kTowerRenames) {
    if (name.starts_with(theirs)) name.replace(0, theirs.size(), ours);
  }
  const auto begins = [&](std::string_view prefix) { return name.starts_with(prefix); };
  return std::ranges::any_of(kTowerPrefixes, begins) ? name : "";
}

Checkpoint with_tower_names(const Checkpoint& model) {
  Checkpoint tower{model.name};
  for (const auto& [name, tensor] : model.tensors) {
    if (std::string ours = name_in_tower(name); !ours.empty()) tower.tensors[ours] = tensor;
  }
  return tower;
}

Checkpoint as_tower_weights(const Checkpoint& tower, std::span<const program::Weight> weights) {
  Checkpoint used{tower.name};
  for (const program::Weight& weight : weights) {
    const auto found = tower.tensors.find(weight.tensor.name);
    if (found != tower.tensors.end()) used.tensors[found->first] = as_matrix(found->second, weight);
  }
  return used;
}

}  // namespace plait::formats
