// Gemma 4: Gemma 3's layer, with wider heads in full attention and values that are normalized too.
// In the small models, the last layers read the keys and values of earlier ones, and each layer has
// an embedding of its own. The mixture has experts beside its MLP.
#include <cmath>
#include <map>
#include <memory>

#include "models/blocks/moe.h"
#include "models/families/gemma.h"
#include "models/families/gemma4_layers.h"

namespace plait::models {
namespace {

// Per-layer embeddings (PLE): a second table has a row for each token and layer.
struct LayerEmbeddings {
  int size;  // It is 0 if the model has none.
  int vocabulary;
  int layers;
  RmsNorm norm;
  program::Activation activation;

  // Gives those of all layers, side by side.
  ValueId look_up(Builder& b, ValueId embedded) const {
    const int width = layers * size;
    const ValueId own = b.embed_tokens({"model.embed_tokens_per_layer.weight"}, vocabulary, width);
    ValueId h = b.linear(embedded, width,
                         {.name = "model.per_layer_model_projection.weight", .stays_float = true});
    h = norm.per_head(b, b.scale(h, inverse_sqrt(b.width(embedded))), size,
                      "model.per_layer_projection_norm");
    return b.scale(b.add(h, b.scale(own, static_cast<float>(std::sqrt(size)))), inverse_sqrt(2));
  }

  ValueId operator()(Builder& b, ValueId x, ValueId all, const Layer& layer) const {
    ValueId h = b.activate(linear(b, x, size, layer / "per_layer_input_gate", false), activation);
    h = b.multiply(h, b.slice(all, layer.index * size, size));
    h = linear(b, h, b.width(x), layer / "per_layer_projection", false);
    return norm(b, h, layer / "post_per_layer_input_norm");
  }
};

std::optional<Moe> read_gemma4_moe(const Config& config, program::Activation activation) {
  if (!config.flag("enable_moe_block", false)) return std::nullopt;
  const int experts = config.integer("num_experts", kExpertsRange);
  return Moe{.experts = experts,
             .inner_size = config.integer("moe_intermediate_size", kFeedForwardRange),
             .rule = {.top_k = config.integer("top_k_experts", {1, 1.0 * experts}),
                      .routing_weights = program::Experts::RoutingWeights::softmax_of_top_k,
                      .activation = activation},
             .module = "experts",
             .router = "router.proj",
             .expert_scales = "router.per_expert_scale"};
}

ValueId mix_experts(Builder& b, ValueId x, const Moe& moe, const RmsNorm& norm,
                    const Layer& layer) {
  const ValueId routed = b.rms_norm(x, {layer / "router.scale"}, norm.epsilon);
  const ValueId scores = b.scale(moe.score(b, routed, layer), inverse_sqrt(b.width(x)));
  const ValueId h = moe.mix(b, norm(b, x, layer / "pre_feedforward_layernorm_2"), scores, layer);
  return norm(b, h, layer / "post_feedforward_layernorm_2");
}

// What layers leave for later ones as they are recorded.
struct Passed {
  ValueId embeddings;
  std::map<int, Qkv> stored;  // By layer.
};

}  // namespace

Architecture gemma4(const Config& stated) {
  const Config config = stated
                            .with_defaults(R"({
      "vocab_size": 262144, "num_hidden_layers": 30, "max_position_embeddings": 131072,
      "sliding_window": 512, "hidden_size_per_layer_input": 256,
      "vocab_size_per_layer_input": 262144})")
                            .with_defaults(kDefaultsSinceGemma2);
  // With "vision", only the tokens of an image see later ones.
  if (config.text("use_bidirectional_attention", "vision") != "vision") {
    config.unsupported("use_bidirectional_attention", "null and vision");
  }
  const RmsNorm norm = read_rms_norm(config);
  const GatedMlp mlp = read_gated_mlp(config, "hidden_activation", "gelu_pytorch_tanh");
  const bool widens_mlp = config.flag("use_double_wide_mlp", false);
  const std::optional<Moe> moe = read_gemma4_moe(config, mlp.activation);
  const std::vector<Gemma4Layer> layers = read_gemma4_layers(config);
  const int size = config.integer("hidden_size_per_layer_input", {0, kHeadSizeRange.max});
  const double min_rows = size > 0 ? config.integer("vocab_size", kVocabularyRange) : 0;
  const LayerEmbeddings embeddings{
      size, config.integer("vocab_size_per_layer_input", {min_rows, kVocabularyRange.max}),
      static_cast<int>(layers.size()), norm, mlp.activation};

  const auto passed = std::make_shared<Passed>();
  const auto attend = [=](Builder& b, ValueId x, const Layer& layer) {
    const auto& [attention, source, has_value_projection] = layers[layer.index];
    const int head_size = attention.shape.head_size;
    const auto project = [&, bias = attention.qkv_bias](int width, const char* module) {
      return linear(b, x, width, layer / module, bias);
    };
    const ValueId q = project(attention.q_width(), "self_attn.q_proj");
    Qkv& qkv = passed->stored[source];
    if (source == layer.index) {
      const ValueId k = project(attention.kv_width(), "self_attn.k_proj");
      const ValueId v = has_value_projection ? project(b.width(k), "self_attn.v_proj") : k;
      qkv.v = b.normalize(v, program::Norm::Kind::rms, head_size, norm.epsilon);
      qkv.k = norm.per_head(b, k, head_size, layer / "self_attn.k_norm");
    }
    qkv.q = norm.per_head(b, q, head_size, layer / "self_attn.q_norm");
    return attention.output(b, attention.attend(b, qkv, layer), layer);
  };

  const auto gemma4_layer = [=](Builder& b, ValueId x, const Layer& layer) {
    if (size > 0 && layer.index == 0) passed->embeddings = embeddings.look_up(b, x);
    ValueId h = attend(b, norm(b, x, layer / "input_layernorm"), layer);
    x = b.add(norm(b, h, layer / "post_attention_layernorm"), x);

    GatedMlp own = mlp;
    if (widens_mlp && layers[layer.index].source != layer.index) own.inner_size *= 2;
    h = own(b, norm(b, x, layer / "pre_feedforward_layernorm"), layer);
    if (moe) {
      h = norm(b, h, layer / "post_feedforward_layernorm_1");
      h = b.add(h, mix_experts(b, x, *moe, norm, layer));
    }
    x = b.add(norm(b, h, layer / "post_feedforward_layernorm"), x);

    if (size > 0) x = b.add(embeddings(b, x, passed->embeddings, layer), x);
    return b.affine(x, program::Tensor{layer / "layer_scalar"}, {}, 1);
  };
  Architecture model =
      standard_decoder(config, layers.back().attention.max_context, norm, gemma4_layer);
  model.embedding_scale = static_cast<float>(std::sqrt(model.hparams.hidden_size));
  model.logit_cap = read_soft_cap(config, "final_logit_softcapping");
  return model;
}

// The 12B model has a class of its own, with no experts and no per-layer embeddings.
Architecture gemma4_unified(const Config& stated) {
  return gemma4(
      stated.with_defaults(R"({"max_position_embeddings": 262144, "sliding_window": 1024})")
          .with_values(R"({"hidden_size_per_layer_input": 0, "enable_moe_block": false})"));
}

}  // namespace plait::models
