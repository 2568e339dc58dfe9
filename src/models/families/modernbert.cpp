// ModernBERT: a pre-norm encoder with RoPE and a gated MLP. Two layers in three see only the tokens
// near each one, and have a RoPE of their own.
#include "models/blocks/encoder.h"
#include "models/blocks/windows.h"
#include "models/families/registry.h"

namespace plait::models {
namespace {

Attention read_modernbert_attention(const Config& config) {
  const RopeDialect global{.theta_key = "global_rope_theta"};
  const RopeDialect local{.theta_key = "local_rope_theta"};
  Attention attention =
      read_attention_with_bias(config, global, config.is_null(local.theta_key) ? global : local);
  const program::Attention::Shape heads = read_encoder_heads(config);
  if (attention.shape.head_size != heads.head_size) config.unsupported("head_dim", "null");
  attention.shape = heads;
  const int period = config.integer("global_attn_every_n_layers", kLayersRange, 3);
  const int reach = config.integer("local_attention", kContextRange, 128) / 2;
  for (const bool slides :
       read_layer_types(config, kSlidingLayer, [&](int layer) { return layer % period != 0; })) {
    attention.windows.push_back(slides ? reach + 1 : 0);
  }
  return attention;
}

// Records equal projections whose rows are stacked in one module.
std::vector<ValueId> equal_parts(Builder& b, ValueId x, int count, int width,
                                 const std::string& module, bool has_bias) {
  std::vector<ValueId> parts;
  for (int part = 0; part < count; ++part) {
    const auto rows = [&](const char* suffix) {
      return program::Tensor{
          .name = module + suffix, .first_row = part * width, .total_rows = count * width};
    };
    parts.push_back(b.linear(x, width, rows(".weight"),
                             has_bias ? std::optional(rows(".bias")) : std::nullopt));
  }
  return parts;
}

}  // namespace

Architecture modernbert(const Config& stated) {
  const Config config = stated.with_defaults(R"({
      "max_position_embeddings": 8192, "global_rope_theta": 160000, "intermediate_size": 1152})");
  const Hyperparameters hparams = read_encoder_sizes(config);
  const int width = hparams.hidden_size;
  const Attention attention = read_modernbert_attention(config);
  const int inner_size = config.integer("intermediate_size", kFeedForwardRange);
  const program::Activation activation = read_activation(config, "hidden_activation", "gelu");
  const bool mlp_bias = config.flag("mlp_bias", false);
  const auto norm = [epsilon = read_layer_norm(config, "norm_eps", 1e-5).epsilon,
                     has_bias = config.flag("norm_bias", false)](Builder& b, ValueId x,
                                                                 const std::string& module) {
    return b.normalize(x, program::Norm::Kind::layer, b.width(x), epsilon,
                       program::Tensor{module + ".weight"},
                       has_bias ? std::optional(program::Tensor{module + ".bias"}) : std::nullopt);
  };

  const auto block = [=](Builder& b, ValueId x, const Layer& layer) {
    ValueId h = layer.index == 0 ? x : norm(b, x, layer / "attn_norm");
    const auto qkv = equal_parts(b, h, 3, width, layer / "attn.Wqkv", attention.qkv_bias);
    h = attention.attend(b, {qkv[0], qkv[1], qkv[2]}, layer);
    x = b.add(linear(b, h, width, layer / "attn.Wo", attention.output_bias), x);

    h = norm(b, x, layer / "mlp_norm");
    const auto halves = equal_parts(b, h, 2, inner_size, layer / "mlp.Wi", mlp_bias);
    h = b.multiply(b.activate(halves[0], activation), halves[1]);
    return b.add(linear(b, h, width, layer / "mlp.Wo", mlp_bias), x);
  };
  const auto embed = [=](Builder& b) {
    const std::string at = "model.embeddings.";
    return norm(b, b.embed_tokens({at + "tok_embeddings.weight"}, hparams.vocabulary, width),
                at + "norm");
  };
  const auto classifier = [=](Builder& b, ValueId x) {
    x = exact_linear(b, x, width, "head.dense", config.flag("classifier_bias", false));
    x = b.activate(x, read_activation(config, "classifier_activation", "gelu"));
    return exact_linear(b, norm(b, x, "head.norm"), 1, "classifier", true);
  };
  const std::string pooling = config.text("classifier_pooling", "cls");
  if (pooling != "cls" && pooling != "mean")
    config.unsupported("classifier_pooling", "cls and mean");
  return {.hparams = hparams,
          .embed = embed,
          .layer_prefix = "model.layers.",
          .layer = block,
          .final_norm = [=](Builder& b, ValueId x) { return norm(b, x, "model.final_norm"); },
          .classifier = classifier,
          .classifier_pooling =
              pooling == "mean" ? formats::Pooling::mean : formats::Pooling::first_token};
}

}  // namespace plait::models
