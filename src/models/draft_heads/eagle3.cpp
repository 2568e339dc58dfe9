// EAGLE-3: a Llama layer over a mix of the target's hidden states at three depths, with a smaller
// vocabulary of its own.
#include <fmt/core.h>

#include "models/draft_heads/common.h"

namespace plait::models {
namespace {

constexpr std::string_view kLayerIds = "eagle_aux_hidden_state_layer_ids";

// Returns the target's layers whose inputs are mixed.
std::vector<int> read_mixed_layers(const Config& config, const Hyperparameters& target) {
  const std::optional<Config> specforge = config.section("eagle_config");
  if (specforge && !specforge->flag("use_aux_hidden_state", true)) {
    specforge->unsupported("use_aux_hidden_state", "true");
  }
  const bool names_outputs = specforge && specforge->has(kLayerIds);
  const Config& source = names_outputs ? *specforge : config;
  std::vector<int> layers = source.integers(kLayerIds, {0, kLayersRange.max});
  if (layers.empty())
    layers = {2, target.layers / 2, target.layers - 3};
  else if (names_outputs)
    for (int& layer : layers) ++layer;
  if (layers.size() != 3) source.unsupported(kLayerIds, "lists of three layers");
  for (const int layer : layers) {
    if (layer >= 0 && layer <= target.layers) continue;
    source.refuse(
        kLayerIds,
        fmt::format("comes to the input of layer {}, but the served model has {} layers. {}", layer,
                    target.layers, kOtherModelCure));
  }
  return layers;
}

// The target mixes its own hidden states, which leaves a third as much to keep for each token.
HiddenStateHook mixing_hook(const Config& config, const EagleLayers& layers,
                            const std::vector<int>& mixed) {
  const bool norm_each = config.flag("fc_norm", false);
  const bool norm_all = config.flag("norm_before_fc", false);
  return [=](Builder& b, std::span<const ValueId> residuals, ValueId /*hidden*/) {
    const std::string at = kHookPrefix;
    ValueId x{};
    for (size_t index = 0; index < mixed.size(); ++index) {
      ValueId state = residuals[mixed[index]];
      if (norm_each) state = layers.norm(b, state, fmt::format("{}fc_norm.{}", at, index));
      x = index == 0 ? state : b.concatenate(x, state);
    }
    if (norm_all) x = layers.norm(b, x, at + "input_norm");
    return linear(b, x, layers.hparams.hidden_size, at + "fc", false);
  };
}

}  // namespace

DraftHead eagle3(const Config& config, const Hyperparameters& target) {
  const bool speculators = config.has("speculators_model_type");
  if (config.text("speculators_model_type", "eagle3") != "eagle3") {
    config.unsupported("speculators_model_type", "eagle3");
  }
  const Config layer_config = config.section("transformer_layer_config").value_or(config);
  if (speculators && layer_config.text("model_type", "llama") != "llama") {
    layer_config.unsupported("model_type", "llama");
  }
  // SpecForge's key of this name is about the norm before the logits.
  if (!speculators && !config.flag("norm_output", true)) config.unsupported("norm_output", "true");
  check_fits(config, "target_hidden_size", target.hidden_size);
  if (!config.has("target_hidden_size"))
    check_fits(layer_config, "hidden_size", target.hidden_size);
  check_fits(layer_config, "vocab_size", target.vocabulary);

  const EagleLayers layers(layer_config);
  Hyperparameters hparams = layers.hparams;
  hparams.vocabulary =
      config.integer("draft_vocab_size", {1, 1.0 * target.vocabulary}, target.vocabulary);

  Builder b;
  const ValueId features = b.input(hparams.hidden_size);
  const ValueId normed = layers.norm(b, features, "layers.0.hidden_norm");
  ValueId x = b.embed_tokens({kDraftEmbedding}, target.vocabulary, hparams.hidden_size);
  x = b.concatenate(layers.norm(b, x, "layers.0.input_layernorm"), normed);
  x = layers(b, config.flag("norm_before_residual", false) ? normed : features, x);
  const ValueId hidden = layers.norm(b, x, "norm");
  b.output(kFeatures, speculators && config.flag("norm_output", false) ? hidden : x);
  b.output(program::kLogits, b.unembed(hidden, hparams.vocabulary, {kDraftLmHead}));
  return {DraftHeadKind::eagle,
          {hparams, std::move(b).finish()},
          mixing_hook(config, layers, read_mixed_layers(config, target))};
}

}  // namespace plait::models
