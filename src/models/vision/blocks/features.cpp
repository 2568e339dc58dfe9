#include "models/vision/blocks/features.h"

#include "models/vision/blocks/settings.h"

namespace plait::models {

std::vector<int> read_feature_layers(const Config& config, std::string_view key, int layers,
                                     int usual) {
  std::vector<int> indices = config.integers(key, {-1.0 - layers, 1.0 * layers});
  if (indices.empty()) indices = {usual};
  for (int& index : indices) index += index < 0 ? layers + 1 : 0;
  return indices;
}

bool drops_first_row(const Config& config) {
  constexpr std::string_view kKey = "vision_feature_select_strategy";
  const std::string strategy = config.text(kKey, "default");
  if (strategy != "default" && strategy != "full") config.unsupported(kKey, "default and full");
  return strategy == "default";
}

ValueId side_by_side(Builder& b, std::span<const ValueId> states, std::span<const int> chosen) {
  ValueId features = states[chosen[0]];
  for (const int index : chosen.subspan(1)) features = b.concatenate(features, states[index]);
  return features;
}

ValueId llava_mlp(Builder& b, ValueId x, const Multimodal& model, bool usually_has_bias) {
  const int width = model.hparams.hidden_size;
  const bool bias = model.config.flag("multimodal_projector_bias", usually_has_bias);
  x = linear(b, x, width, "multi_modal_projector.linear_1", bias);
  x = b.activate(x, read_tower_activation(model.config, "projector_hidden_act", "gelu"));
  return linear(b, x, width, "multi_modal_projector.linear_2", bias);
}

}  // namespace plait::models
