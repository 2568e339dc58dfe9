// RWKV 5 (Eagle) and 6 (Finch), from Peng and others, 2024. They have no attention layer. In both
// branches of a layer, each projection reads its own blend of the token and the one before (token
// shift). RWKV 6 computes those blends, and the state's decay, from the token itself.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "models/blocks/norms.h"
#include "models/families/registry.h"

namespace plait::models {
namespace {

using program::Activation;

// Gives before * (the previous token's row) + now * (this one's).
ValueId shift_tokens(Builder& b, ValueId x, float before, float now) {
  std::vector<float> taps;
  for (int column = 0; column < b.width(x); ++column) taps.insert(taps.end(), {before, now});
  program::Tensor filters = program::constant(std::move(taps));
  filters.filter_taps = 2;
  return b.convolve(x, filters);
}

// A blend is start + share * span. RWKV 5 starts from the previous token, and RWKV 6 from this one.
struct Blender {
  Blender(Builder& b, ValueId x, int version)
      : start(version == 5 ? shift_tokens(b, x, 1, 0) : x),
        span(version == 5 ? b.subtract(x, start) : shift_tokens(b, x, 1, -1)) {}

  ValueId operator()(Builder& b, const std::string& share) const {
    return b.add(b.affine(span, program::Tensor{share}), start);
  }

  ValueId start;
  ValueId span;
};

// Records tanh(x * w1) * w2 + bias, with one of the `parts` pairs that `module`1 and `module`2
// stack. Their rank is too low to bear quantization.
ValueId low_rank(Builder& b, ValueId x, int rank, const std::string& module, int part = 0,
                 int parts = 1, const std::optional<program::Tensor>& bias = {}) {
  const auto matrix = [&](const char* number, int rows) {
    return program::Tensor{.name = module + number,
                           .transposed = true,
                           .first_row = part * rows,
                           .total_rows = parts * rows,
                           .stays_float = true};
  };
  const ValueId reduced = b.activate(b.linear(x, rank, matrix("1", rank)), Activation::tanh);
  return b.linear(reduced, b.width(x), matrix("2", b.width(x)), bias);
}

struct RwkvLayer {
  int version;
  int head_size;
  int inner_size;
  int blend_rank;
  int decay_rank;
  int halving_period;  // To fit half floats, converters halve the branches' results this often.
  LayerNorm norm;
  float head_epsilon;

  // RWKV 5 names the share of the key time_mix_key, and RWKV 6 time_maa_k.
  std::string share_of(const std::string& at, std::string_view part) const {
    return version == 5 ? fmt::format("{}time_mix_{}", at, part)
                        : fmt::format("{}time_maa_{}", at, part.front());
  }

  ValueId time_mix(Builder& b, ValueId x, const std::string& at) const {
    const int width = b.width(x);
    const Blender blend(b, x, version);
    const ValueId guide = version == 5 ? x : blend(b, at + "time_maa_x");
    const auto blended = [&](std::string_view part) {
      if (version == 5) return blend(b, share_of(at, part));
      constexpr std::string_view kOrder = "wkvrg";
      const ValueId share = low_rank(
          b, guide, blend_rank, at + "time_maa_w", static_cast<int>(kOrder.find(part.front())),
          static_cast<int>(kOrder.size()), program::Tensor{share_of(at, part)});
      return b.add(b.multiply(share, blend.span), blend.start);
    };
    const auto project = [&](const char* part) {
      return linear(b, blended(part), width, at + part, false);
    };
    const ValueId receptance = project("receptance");
    const ValueId key = project("key");
    const ValueId value = project("value");
    const ValueId gate = b.activate(project("gate"), Activation::silu);
    std::optional<ValueId> dt;
    if (version == 6) dt = low_rank(b, blended("w"), decay_rank, at + "time_decay_w");

    const int heads = width / head_size;
    ValueId h = b.wkv(receptance, key, value, dt, {at + "time_decay"}, {at + "time_faaaa"},
                      {heads, heads, head_size, head_size});
    h = b.normalize(h, program::Norm::Kind::layer, head_size, head_epsilon);
    h = b.affine(h, program::Tensor{at + "ln_x.weight"}, program::Tensor{at + "ln_x.bias"});
    return linear(b, b.multiply(h, gate), width, at + "output", false);
  }

  ValueId channel_mix(Builder& b, ValueId x, const std::string& at) const {
    const int width = b.width(x);
    const Blender blend(b, x, version);
    ValueId h = linear(b, blend(b, share_of(at, "key")), inner_size, at + "key", false);
    h = linear(b, b.activate(h, Activation::relu_squared), width, at + "value", false);
    return b.gate(h,
                  linear(b, blend(b, share_of(at, "receptance")), width, at + "receptance", false));
  }

  ValueId operator()(Builder& b, ValueId x, const Layer& layer) const {
    const float undo = halving_period > 0 ? std::ldexp(1.0F, layer.index / halving_period) : 1;
    if (layer.index == 0) x = norm(b, x, layer / "pre_ln");
    x = b.add(b.scale(time_mix(b, norm(b, x, layer / "ln1"), layer / "attention."), undo), x);
    return b.add(b.scale(channel_mix(b, norm(b, x, layer / "ln2"), layer / "feed_forward."), undo),
                 x);
  }
};

Architecture rwkv(const Config& config, int version) {
  // The length that it was trained on sets no limit, and a folder's weights are not yet halved.
  for (const char* key : {"context_length", "num_heads", "rescale_every"}) config.ignore(key);
  const Hyperparameters hparams{
      .vocabulary = config.integer("vocab_size", kVocabularyRange, 65536),
      .max_context = config.integer("max_position_embeddings", kContextRange, 1 << 20),
      .hidden_size = config.integer("hidden_size", kHiddenRange, 768),
      .layers = config.integer("num_hidden_layers", kLayersRange, 24)};
  const int width = hparams.hidden_size;
  const int head_size = config.integer("head_size", kStateSizeRange, 64);
  if (width % head_size != 0) {
    config.refuse("head_size",
                  fmt::format("is {}, but must divide hidden_size, {}", head_size, width));
  }
  if (config.integer("attention_hidden_size", kHiddenRange, width) != width) {
    config.unsupported("attention_hidden_size", fmt::format("{}, the hidden size", width));
  }
  const int usual_rank = width == 4096 ? 64 : 32;
  const double divisor = config.number("head_size_divisor", {1, 256}, 8);
  const RwkvLayer layer{
      .version = version,
      .head_size = head_size,
      .inner_size =
          config.integer("intermediate_size", kFeedForwardRange, std::max(width * 7 / 64, 1) * 32),
      // Only the configs made from GGUF and MLC's files have the next three.
      .blend_rank = config.integer("time_mix_extra_dim", {1, 1024}, usual_rank),
      .decay_rank = config.integer("time_decay_extra_dim", {1, 1024}, 2 * usual_rank),
      .halving_period = config.integer("weights_halved_every", {0, kLayersRange.max}, 0),
      .norm = read_layer_norm(config, "layer_norm_epsilon", 1e-5),
      .head_epsilon = static_cast<float>(1e-5 * divisor * divisor)};
  const std::string table = "rwkv.embeddings.weight";
  return {.hparams = hparams,
          .embed = [=](Builder& b) { return b.embed_tokens({table}, hparams.vocabulary, width); },
          .layer_prefix = "rwkv.blocks.",
          .layer = layer,
          .final_norm = [=](Builder& b, ValueId x) { return layer.norm(b, x, "rwkv.ln_out"); },
          .lm_head = {config.flag("tie_word_embeddings", false) ? table : "head.weight"}};
}

}  // namespace

Architecture rwkv5(const Config& config) { return rwkv(config, 5); }
Architecture rwkv6(const Config& config) { return rwkv(config, 6); }

}  // namespace plait::models
