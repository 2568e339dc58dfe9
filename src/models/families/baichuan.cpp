// Baichuan 1 and 2: Llama with stacked projections. The 13B models have ALiBi in place of RoPE, and
// Baichuan 2 gives each row of its lm_head a length of 1. No key of their configs says either.
#include <bit>

#include "base/math.h"
#include "models/families/llama.h"

namespace plait::models {
namespace {

constexpr int kBaichuan13bWidth = 5120;
constexpr int kBaichuan2Vocabulary = 125696;

// The heads past a power of two take slopes between those of the first.
std::vector<float> baichuan_slopes(int heads) {
  const auto first = static_cast<int>(std::bit_floor(static_cast<unsigned>(heads)));
  std::vector<float> slopes;
  for (int head = 0; head < heads; ++head) {
    const double step = head < first ? head + 1 : head - first + 0.5;
    slopes.push_back(static_cast<float>(math::pow(2, -8 * step / first)));
  }
  return slopes;
}

}  // namespace

Architecture baichuan(const Config& stated) {
  const bool has_alibi = !stated.has("max_position_embeddings") ||
                         stated.integer("hidden_size", kHiddenRange) == kBaichuan13bWidth;
  const Config config =
      with_usual_names(stated, {{"max_position_embeddings", "model_max_length", kContextRange}});
  config.ignore("z_loss_weight");
  const RmsNorm norm = read_rms_norm(config);
  Attention attention = read_attention(config);
  if (!config.flag("split_w_pack", false)) attention.stacked_name = "W_pack";  // GGUF files set it.

  const auto with_alibi = [=](Builder& b, ValueId x, const Layer& layer) {
    const Qkv qkv = attention.project(b, x, layer);
    x = b.biased_attention(qkv.q, qkv.k, qkv.v, attention.shape,
                           {.slopes = baichuan_slopes(attention.shape.heads)});
    return attention.output(b, x, layer);
  };
  const Block mixer = has_alibi ? Block(with_alibi) : Block(attention);
  Architecture model = standard_decoder(config, attention.max_context, norm,
                                        llama_layer(norm, mixer, read_gated_mlp(config)));
  if (config.flag("norm_head", model.hparams.vocabulary == kBaichuan2Vocabulary)) {
    model.logit_gains = program::Tensor{"lm_head.inverse_norms"};
  }
  return model;
}

}  // namespace plait::models
