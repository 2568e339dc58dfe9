#include "backend/cases.h"

#include <fmt/core.h>

#include <cmath>

#include "base/error.h"
#include "program/builder.h"
#include "program/column_order.h"
#include "program/compile.h"
#include "program/low_rank.h"

namespace plait::backend {
namespace {
using namespace program;

template <class Record>
Case make(std::string name, int input_width, Record record) {
  Builder model;
  model.output("out", record(model, model.input(input_width)));
  return {std::move(name), std::move(model).finish()};
}

Case with_formats(Case each, const std::vector<WeightFormat>& formats) {
  size_t next = 0;
  for (Weight& weight : each.recorded.weights) {
    if (weight.role != Weight::Role::vector) weight.format = formats[next++ % formats.size()];
  }
  return each;
}

// The larger `dt_scale` is, the sooner a head forgets. At 0, the op has no dt.
Case linear_attention_case(std::string_view name, LinearAttention::Rule rule,
                           const LinearAttention::Shape& shape, float dt_scale) {
  using enum LinearAttention::Rule;
  const auto recall = [&](Builder& model, ValueId x) {
    const auto part = [&](const char* tensor, int width) {
      return model.linear(x, width, {tensor});
    };
    const ValueId query = part("query", shape.key_heads * shape.key_size);
    const ValueId key = part("key", shape.key_heads * shape.key_size);
    const ValueId value = part("value", shape.value_heads * shape.value_size);
    const int dts = shape.value_heads * (rule == delta || rule == mamba ? 1 : shape.key_size);
    std::optional<ValueId> dt;
    if (dt_scale > 0) dt = model.scale(part("interval", dts), dt_scale);
    if (rule == rwkv) return model.wkv(query, key, value, dt, {"rates"}, {"bonus"}, shape);
    if (rule == mamba) {
      return model.selective_scan(query, key, value, *dt, {"rates"}, {"bonus"}, shape, {0.2F, 3});
    }
    return model.delta_rule(query, key, value, *dt, part("beta", shape.value_heads), {"rates"},
                            shape);
  };
  // A matmul reads the padding too.
  return make(fmt::format("{} on {} heads of {} by {}", name, shape.value_heads, shape.key_size,
                          shape.value_size),
              8,
              [&](Builder& model, ValueId x) { return model.linear(recall(model, x), 16, {"w"}); });
}

ValueId gated_block(Builder& model, ValueId x) {
  const ValueId gate = model.linear(x, 172, {"gate"}, Tensor{"gate bias"});
  const ValueId up = model.linear(x, 172, {"up"}, Tensor{"up bias"});
  const ValueId inner = model.multiply(up, model.activate(gate, Activation::silu));
  return model.add(x, model.linear(inner, model.width(x), {"down"}));
}

struct Extras {
  Builder::RoutingTensors routing;
  bool is_gated = true;
};

// The router stays in floats, and clamped experts have biases.
Case mixture(std::string name, int count, const Experts::Rule& rule,
             const std::vector<WeightFormat>& formats, int width = 40, int inner_width = 70,
             const Extras& extras = {}) {
  const auto record = [&](Builder& model, ValueId x) {
    std::vector<Builder::ExpertTensors> experts;
    for (int expert = 0; expert < count; ++expert) {
      const auto tensors = [&](const char* part) {
        Builder::ProjectionTensors result{{fmt::format("{} {}", part, expert)}};
        if (rule.clamp) result.bias = Tensor{result.weight.name + " bias"};
        return result;
      };
      experts.push_back({tensors("gate"), tensors("up"), tensors("down")});
      if (!extras.is_gated) experts.back().gate.reset();
    }
    const ValueId scores = model.scale(model.linear(x, count, {"router"}), 0.1F);
    return model.experts(x, scores, inner_width, experts, rule, extras.routing);
  };
  Case each = with_formats(make(std::move(name), width, record), formats);
  each.recorded.weights[0].format = kF32;
  return each;
}

// As in latent attention, a part of each head goes through that head's own matrix.
Case matmul_of_heads(int inputs, int outputs, const std::vector<WeightFormat>& formats) {
  constexpr int kHeads = 5;
  const auto record = [&](Builder& model, ValueId x) {
    std::vector<Tensor> matrices;
    for (int head = 0; head < kHeads; ++head) matrices.push_back({fmt::format("head {}", head)});
    const ValueId made = model.linear_heads(model.slice(x, 6, inputs, kHeads), outputs, matrices);
    return model.concatenate(model.slice(x, 0, 6, kHeads), made);
  };
  const std::string name = fmt::format("matmul of heads of {} by {}", outputs, inputs);
  return with_formats(make(name, kHeads * (6 + inputs), record), formats);
}

// A matmul reads the padding too, and makes values that ranks have shards of.
void add_cases_of_vectors(std::vector<Case>& cases) {
  using enum Activation;
  for (const Activation activation : {relu, relu_squared, sigmoid, tanh, exp, softplus}) {
    const auto record = [&](Builder& model, ValueId x) {
      const ValueId alone = model.activate(model.scale(x, -4), activation);
      const ValueId fused = model.activate(model.linear(x, 40, {"first"}), activation);
      return model.concatenate(model.linear(alone, 8, {"second"}), fused);
    };
    cases.push_back(make(fmt::format("activation {}", static_cast<int>(activation)), 12, record));
  }
  cases.push_back(make("gains, biases and clamps", 8, [](Builder& model, ValueId x) {
    ValueId y = model.linear(x, 108, {"first"});
    y = model.affine(model.affine(y, Tensor{"gain"}, Tensor{"bias"}), Tensor{"scalar"}, {}, 1);
    y = model.subtract(model.affine(y, {}, Tensor{"for heads"}, 27), model.clamp(y, -1, 2));
    return model.linear(model.gather(model.affine(y, Tensor{"halves"}, {}, 2), {107, 3, -1, 3, 50}),
                        8, {"second"});
  }));
  cases.push_back(make("images and clips", 8, [](Builder& model, ValueId x) {
    ValueId y = model.embed_images(model.scale(model.linear(x, 100, {"first"}), 3));
    y = model.add_deepstack(model.linear(y, 100, {"second"}), 1);
    y = model.clip(model.add_deepstack(y, 0), constant({-20}), constant({9}));
    return model.linear(model.activate(y, quick_gelu), 8, {"third"});
  }));
  for (const int size : {10, 544, 600}) {
    cases.push_back(
        make(fmt::format("group norm of {}", size), 2 * size, [&](Builder& model, ValueId x) {
          return model.affine(model.normalize(x, Norm::Kind::layer, size, 1e-3F), Tensor{"gain"});
        }));
  }
}

// The random order runs from -2 to 2, so it has both gaps and repeats.
Case gathered_matmul() {
  Case each = make("gathered matmul", 40,
                   [](Builder& model, ValueId x) { return model.linear(x, 40, {"w"}); });
  reorder_columns(each.recorded, {{WeightId{0}, {{"order"}, {"places"}, 70}}});
  return each;
}

// Returns some heads, whose elements are near 1 in size.
ValueId heads_of(Builder& model, ValueId x, const std::string& name, int heads, int size) {
  return model.scale(model.linear(x, heads * size, {name}), 0.25F);
}

// The names of its weights start with `name`.
ValueId attention_of(Builder& model, ValueId x, const std::string& name,
                     const Attention::Shape& shape, const Rope& rope,
                     const std::optional<PositionBias>& bias = {}) {
  const ValueId query = heads_of(model, x, name + "q", shape.heads, shape.head_size);
  const ValueId key = heads_of(model, x, name + "k", shape.kv_heads, shape.head_size);
  const ValueId value = heads_of(model, x, name + "v", shape.kv_heads, shape.value_size);
  if (!bias) return model.attention(query, key, value, shape, rope);
  if (bias->buckets.empty()) return model.biased_attention(query, key, value, shape, *bias);
  return model.biased_attention(query, key, value, shape, *bias,
                                Tensor{.name = "buckets", .table_rows = 5});
}

// A window of `kept_tokens` has `sink_tokens` among them.
Case limited(Case each, int kept_tokens, int sink_tokens) {
  limit_attention(each.recorded, kept_tokens, sink_tokens);
  return each;
}

std::vector<Case> rare_attention_cases() {
  const Rope rope{.frequencies = {1, 0.37F, 1e-2F},
                  .interleaved = true,
                  .query_growth = {.strength = 0.3F, .period = 20, .offset = 1}};
  const auto latent = [&](Builder& model, ValueId x) {
    const ValueId query = heads_of(model, x, "q", 5, 6);
    const ValueId key = model.scale(heads_of(model, x, "k", 1, 6), 4);
    const ValueId latent_query = heads_of(model, x, "latent q", 5, 40);
    return model.latent_attention(query, key, latent_query, heads_of(model, x, "latent", 1, 40),
                                  {5, 1, 6, 0.1F}, rope);
  };
  // The sliding heads run from one cache group into the next, and the last layer stores nothing.
  const auto mixed = [&](Builder& model, ValueId x) {
    const ValueId wide = attention_of(
        model, x, "wide",
        {.heads = 1, .kv_heads = 1, .head_size = 40, .scale = 0.2F, .value_size = 24}, rope);
    const Attention::Shape shape{3, 3, 16, 0.3F, Window::chunks(40)};
    const ValueId key = heads_of(model, x, "k", 3, 16);
    const ValueId value = heads_of(model, x, "v", 3, 16);
    const ValueId first = model.attention(heads_of(model, x, "q", 3, 16), key, value, shape);
    const ValueId other = heads_of(model, x, "other", 3, 16);
    const ValueId second = model.attention(key, value, other, shape);
    const ValueId third = model.attention(other, key, value, shape);
    return model.concatenate(wide, model.add(first, model.add(second, third)));
  };
  const Attention::Shape narrow{
      .heads = 4, .kv_heads = 2, .head_size = 8, .scale = 0.3F, .value_size = 20};
  const auto plain = [&](Builder& model, ValueId x) {
    return attention_of(model, x, "", narrow, rope);
  };
  const auto alibi = [&](Builder& model, ValueId x) {
    return attention_of(model, x, "", narrow, {}, PositionBias{.slopes = {0.5F, 0.1F, 0.02F, 0}});
  };
  const auto on_axes = [&](Builder& model, ValueId x) {
    return attention_of(model, x, "", narrow,
                        {.frequencies = {1, 0.5F, 0.2F, 0.1F}, .axes = {0, 1, 2, 1}});
  };
  return {make("M-RoPE", 8, on_axes), make("latent attention", 8, latent),
          make("layers of two shapes", 8, mixed), limited(make("sink tokens", 8, plain), 50, 4),
          limited(make("ALiBi with many sink tokens", 8, alibi), 160, 131)};
}

}  // namespace

Case with_updates(Case plain) {
  Program& program = plain.recorded;
  int matrices = 0;
  const auto updates_of = [&](WeightId id, int inputs, int outputs) {
    const WeightFormat format = low_rank_format(program[id].format);
    const auto factor = [&](int rows, int rank) {
      const auto next = static_cast<WeightId>(program.weights.size());
      const std::string name = fmt::format("factor {}", program.weights.size());
      program.weights.push_back({{name}, Weight::Role::low_rank, rows, rank, format});
      return next;
    };
    std::vector<LowRankUpdate> updates;
    ++matrices;
    for (const auto& [adapter, rank] : {std::pair{1, 16}, {2, 3}, {23, 67}}) {
      if ((adapter + 1) * matrices % 6 == 0) continue;
      updates.push_back({adapter, factor(inputs, rank), factor(outputs, rank)});
    }
    return updates;
  };
  for (Op& op : program.body.ops) {
    if (auto* embed = std::get_if<Embed>(&op)) {
      embed->updates =
          updates_of(embed->table, program[embed->table].rows, program[embed->out].width);
    } else if (auto* matmul = std::get_if<MatMul>(&op)) {
      Projection& by = matmul->parts[0].main;
      by.updates = updates_of(by.weight, program[matmul->in].width, program[by.weight].rows);
    }
  }
  return {plain.name + " with adapters", std::move(program)};
}

std::vector<Case> low_rank_cases() {
  const auto tables = [](Builder& model, ValueId /*x*/) {
    const ValueId tokens = model.embed_tokens({"table"}, 70, 40);
    return model.unembed(model.add(tokens, model.embed_positions({"places"}, 100, 40)), 70,
                         {"table"});
  };
  return {with_updates(with_formats(make("a block of floats", 40, gated_block), {kF32})),
          with_updates(with_formats(make("a mixed block", 72, gated_block), {kF16, kQ4, kQ8})),
          with_updates(with_formats(make("tables", 8, tables), {kQ8, kF32}))};
}

std::vector<Case> row_cases() {
  std::vector<Case> cases;
  for (const int width : {8, 172, 256}) {
    const auto add = [&](const char* name, auto record) {
      cases.push_back(make(fmt::format("{} of {}", name, width), width, record));
    };
    add("rms norm", [](Builder& model, ValueId x) { return model.rms_norm(x, {"gain"}, 1e-5F); });
    add("layer norm",
        [](Builder& model, ValueId x) { return model.layer_norm(x, {"gain"}, {"bias"}, 1e-5F); });
    add("elementwise ops", [](Builder& model, ValueId x) {
      const ValueId cube = model.multiply(x, model.multiply(x, x));
      const ValueId gelu = model.activate(cube, Activation::gelu_tanh);
      return model.concatenate(model.activate(cube, Activation::silu), model.add(gelu, x));
    });
    add("gate", [](Builder& model, ValueId x) { return model.gate(x, model.scale(x, 50)); });
    add("exact GELU", [](Builder& model, ValueId x) {
      const ValueId matmul = model.linear(x, 40, {"w"});
      return model.concatenate(model.activate(model.scale(x, 3), Activation::gelu_erf),
                               model.activate(matmul, Activation::gelu_erf));
    });
    add("soft caps", [](Builder& model, ValueId x) {
      // The second reaches both ends of exp's range.
      return model.concatenate(model.scale(x, 1, 3), model.scale(x, 100, 2));
    });
  }
  for (const int size : {6, 40, 128}) {
    cases.push_back(
        make(fmt::format("norm of heads of {}", size), 3 * size, [&](Builder& model, ValueId x) {
          // A matmul reads the padding too.
          return model.linear(model.rms_norm_heads(x, size, {"gain"}, 1e-2F), 40, {"w"});
        }));
  }
  for (const WeightFormat& format : {kF32, kF16, kQ8, kQ6, kQ4}) {
    const auto embeddings = [](Builder& model, ValueId /*x*/) {
      const ValueId type = model.embed_row({"types"}, 40, 40, 33);
      const ValueId tokens = model.add(model.embed_tokens({"tokens"}, 50, 40), type);
      return model.add(tokens, model.embed_positions({"positions"}, 200, 40));
    };
    cases.push_back(
        with_formats(make(fmt::format("{}-bit embeddings", format.bits), 8, embeddings), {format}));
  }
  add_cases_of_vectors(cases);
  cases.push_back(matmul_of_heads(64, 96, {kQ8}));
  cases.push_back(matmul_of_heads(32, 32, {kF16}));
  cases.push_back(matmul_of_heads(20, 40, {kQ4, kQ4, kF32}));
  cases.push_back(make("gated block", 40, gated_block));
  cases.push_back(gathered_matmul());
  cases.push_back(
      with_formats(make("gated block of mixed formats", 40, gated_block), {kQ4, kQ8, kF16}));
  return cases;
}

// A codebook has the two extremes of its width, and uneven levels between them.
static WeightFormat format_of(const program::QuantKind& kind, bool has_sub_scales) {
  WeightFormat format{kind.bits, has_sub_scales ? 128 : 32, 32 / kind.groups, has_sub_scales,
                      kind.has_offset};
  const int last = (1 << kind.bits) - 1;
  for (int at = 0; kind.codebook_bits > 0 && at <= last; ++at) {
    const int span = (1 << kind.codebook_bits) - 1;
    const int level = span - span * (last - at) * (last - at) / (last * last) - (span + 1) / 2;
    format.codebook[at] = static_cast<std::int8_t>(level);
  }
  return format;
}

std::vector<Case> matmul_cases() {
  using program::SubScaleType;
  std::vector<WeightFormat> formats = {
      kF32,
      kF16,
      {.bits = 4, .super_block = 64, .wide_scales = true},
      {.bits = 4, .super_block = 128, .has_offset = true, .wide_scales = true}};
  for (const program::QuantKind& kind : program::kQuantKinds) {
    if (kind.groups == 1) formats.push_back(format_of(kind, false));
    formats.push_back(format_of(kind, true));
  }
  for (const SubScaleType type : {SubScaleType::uint4, SubScaleType::e4m3, SubScaleType::e8m0}) {
    using program::QuantKind;
    formats.push_back(format_of(type == SubScaleType::uint4  ? QuantKind{2, 2, true}
                                : type == SubScaleType::e4m3 ? QuantKind{4, 2, false, 6}
                                                             : QuantKind{4, 1, false, 5},
                                true));
    formats.back().sub_scale_type = type;
  }
  for (int lattice = 1; lattice < program::kLattices; ++lattice) {
    formats.push_back(lattice_format(static_cast<program::Lattice>(lattice)));
  }
  std::vector<Case> cases;
  for (const WeightFormat& format : formats) {
    PLAIT_CHECK(is_supported(format));
    const auto matmul = [](Builder& model, ValueId x) { return model.linear(x, 70, {"w"}); };
    const std::string name = fmt::format(
        "{} bits, super-block {}, group {}, offset {}, codebook {}, sub-scales {}, lattice {}",
        format.bits, format.super_block, format.group, format.has_offset, format.codebook_bits(),
        static_cast<int>(format.sub_scale_type), shape_of(format.lattice).name);
    cases.push_back(with_formats(make(name, format.is_lattice() ? 300 : 172, matmul), {format}));
  }
  return cases;
}

std::vector<Case> expert_cases() {
  using RoutingWeights = Experts::RoutingWeights;
  constexpr Activation kSilu = Activation::silu;
  const Experts::Rule clamped{2, RoutingWeights::softmax_of_top_k, kSilu, Experts::Clamp{3, 1.7F}};
  const Experts::Rule grouped{4,   RoutingWeights::sigmoid_of_top_k, kSilu, {}, {6, 2, 2}, 2.5F,
                              0.1F};
  const Experts::Rule by_softmax{3, RoutingWeights::softmax_of_all, kSilu, {}, {4, 2, 1}, 16};
  const Experts::Rule on_input{.top_k = 2,
                               .routing_weights = RoutingWeights::sigmoid,
                               .activation = kSilu,
                               .weighs_input = true};
  const WeightFormat k_quant{4, 128, 16, true, true};
  return {mixture("2 of 5", 5, {2, RoutingWeights::softmax_of_top_k, kSilu}, {kF32}),
          mixture("3 of 35", 35, {3, RoutingWeights::softmax_of_all, Activation::gelu_tanh}, {kF16},
                  8, 20),
          mixture("a shared expert", 1, {1, RoutingWeights::sigmoid, kSilu}, {kQ4}, 270, 300),
          mixture("all of 2", 2, {2, RoutingWeights::softmax_of_all, kSilu}, {kQ8}),
          mixture("biased groups", 24, grouped, {kQ8}, 8, 20, {{.selection_bias = Tensor{"bias"}}}),
          mixture("groups by softmax", 12, by_softmax, {kF32}, 8, 20),
          mixture("a biased softmax", 6, {2, RoutingWeights::softmax_of_top_k, kSilu}, {kF32}, 8,
                  20, {{Tensor{"bias"}, Tensor{"scales"}}}),
          mixture("no gate", 4, {2, RoutingWeights::sigmoid_of_top_k, Activation::relu_squared},
                  {kQ8, kF16, kQ4}, 40, 70, {.is_gated = false}),
          mixture("weighted inputs", 4, on_input, {kQ8, kQ8, kQ8, kF32, kQ8, kQ8}),
          mixture("clamped", 3, clamped, {kF32}),
          mixture("clamped, of mixed formats", 4, clamped, {kQ4, kF16, k_quant, kQ6})};
}

std::vector<Case> attention_cases() {
  std::vector<Case> cases;
  for (const Attention::Shape& shape : std::vector<Attention::Shape>{{1, 1, 8, 0.4F},
                                                                     {3, 3, 10, 0.3F, 1},
                                                                     {4, 2, 24, 2.0F, 8},
                                                                     {7, 1, 16, 0.25F, 150},
                                                                     {2, 1, 80, 0.1F},
                                                                     {1, 1, 64, 0.1F, 40},
                                                                     {4, 2, 12, 0.5F, 140, 3.0F}}) {
    Rope rope{.magnitude = 1.1F};
    for (int pair = 0; pair < std::min(shape.head_size / 2, 20) && shape.heads > 1; ++pair) {
      rope.frequencies.push_back(std::pow(0.6F, static_cast<float>(pair)));
    }
    const auto attend = [&](Builder& model, ValueId value) {
      const ValueId key = model.rms_norm(value, {"keys"}, 0);
      ValueId query = model.rms_norm(key, {"queries"}, 0);
      while (model.width(query) < shape.heads * shape.head_size) {
        query = model.concatenate(model.rms_norm(value, {std::to_string(model.width(query))}, 0),
                                  query);
      }
      const bool has_sinks = shape.heads == 4;
      return model.attention(query, key, value, shape, rope,
                             has_sinks ? std::optional(Tensor{"sinks"}) : std::nullopt);
    };
    const std::string name = fmt::format("{} heads on {} of size {}, window {}", shape.heads,
                                         shape.kv_heads, shape.head_size, shape.window.size);
    cases.push_back(make(name, shape.kv_heads * shape.head_size, attend));
  }
  for (Case& each : rare_attention_cases()) cases.push_back(std::move(each));
  return cases;
}

std::vector<Case> encoder_cases() {
  const Attention::Shape shape{
      .heads = 2, .kv_heads = 2, .head_size = 12, .scale = 0.3F, .causal = false, .value_size = 12};
  const auto full = [&](Builder& model, ValueId x) {
    return attention_of(model, x, "", shape, {{1, 0.1F}});
  };
  const auto local = [&](Builder& model, ValueId x) {
    Attention::Shape sliding = shape;
    sliding.window = 33;
    const ValueId first = attention_of(model, x, "first ", sliding, {});
    return model.add(first, attention_of(model, x, "second ", shape, {},
                                         PositionBias{.buckets = {4, 3, 3, 0, 1, 2, 2}}));
  };
  return {make("attention that sees later tokens", 8, full),
          make("a two-sided window, and a bias by buckets", 8, local)};
}

Case whole_images_case() {
  return make("attention that sees whole images", 8, [](Builder& model, ValueId x) {
    Attention::Shape shape{
        .heads = 2, .kv_heads = 1, .head_size = 8, .scale = 0.3F, .value_size = 8};
    x = model.embed_images(x);
    const ValueId plain = attention_of(model, x, "plain ", shape, {{1, 0.1F}});
    shape.sees_whole_images = true;
    const ValueId full = attention_of(model, x, "full ", shape, {{1, 0.1F}});
    shape.window = 20;
    const ValueId sliding = attention_of(model, x, "sliding ", shape, {{1, 0.1F}});
    shape.images_pass_window = true;
    const ValueId passing = attention_of(model, x, "passing ", shape, {{1, 0.1F}});
    return model.concatenate(model.concatenate(plain, full), model.concatenate(sliding, passing));
  });
}

// Its output has the first layer's result too, as DeepStack's does.
Case tower_case(const WeightFormat& format) {
  const auto record = [](Builder& model, ValueId pixels) {
    const Rope rope{.frequencies = {1, 0.3F, 1, 0.3F}, .axes = {1, 1, 2, 2}};
    std::vector<ValueId> states = {model.linear(pixels, 40, {"patches"}, Tensor{"patch bias"})};
    for (const std::string layer : {"first ", "second ", "third "}) {
      const bool is_second = layer == "second ";
      const Attention::Shape shape{3, 3, 12, 0.01F, {}, 0, false, 12, false, is_second};
      const ValueId x = states.back();
      const ValueId normed = is_second ? model.rms_norm(x, {"gain"}, 1e-5F)
                                       : model.layer_norm(x, {"gain"}, {"bias"}, 1e-5F);
      const ValueId mixed = attention_of(model, normed, layer, shape, rope);
      states.push_back(model.add(x, model.scale(model.linear(mixed, 40, {layer + "out"}), 0.1F)));
    }
    return model.concatenate(states[3], states[1]);
  };
  return with_formats(make(fmt::format("a tower of {} bits", format.bits), 12, record), {format});
}

std::vector<Case> recurrent_cases() {
  std::vector<Case> cases;
  for (const auto& [width, taps] : {std::pair{8, 1}, {172, 4}, {32, Convolve::kMaxTaps}}) {
    const auto convolve = [filter_taps = taps](Builder& model, ValueId x) {
      const ValueId once = model.convolve(x, {.name = "first", .filter_taps = filter_taps});
      return model.convolve(once, {.name = "second", .filter_taps = 2}, Tensor{"bias"});
    };
    cases.push_back(make(fmt::format("{} taps on {}", taps, width), width, convolve));
  }
  using enum LinearAttention::Rule;
  cases.insert(cases.end(),
               {linear_attention_case("delta rule", delta, {1, 1, 1, 1}, 1),
                linear_attention_case("delta rule", delta, {2, 6, 10, 20}, 0.5F),
                linear_attention_case("delta rule", delta, {2, 2, 16, 8}, 10),
                linear_attention_case("delta rule", delta, {1, 2, 40, 144}, 1),
                linear_attention_case("channel delta rule", channel_delta, {2, 4, 20, 6}, 1),
                linear_attention_case("channel delta rule", channel_delta, {1, 1, 8, 18}, 10),
                linear_attention_case("Mamba-2", mamba, {2, 4, 18, 6}, 2),
                linear_attention_case("RWKV 5", rwkv, {2, 2, 8, 8}, 0),
                linear_attention_case("RWKV 6", rwkv, {3, 3, 20, 6}, 2)});
  return cases;
}

}  // namespace plait::backend
