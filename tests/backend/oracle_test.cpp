// The reference back end against textbook formulas in float64, which share no arithmetic with it.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "backend/cases.h"
#include "backend/reference/reference_backend.h"
#include "backend/rig.h"
#include "program/builder.h"
#include "program/compile.h"
#include "program/split_passes.h"

namespace plait::backend {
namespace {
using namespace program;
using Row = std::vector<double>;

// Runs a recorded program on sequence 0 of a Rig, one op after another.
class Oracle {
 public:
  explicit Oracle(const Program& program) : program_(program) {}

  // Returns each token's output in turn.
  Row run(int tokens) {
    history_.assign(tokens, std::vector<Row>(program_.values.size()));
    for (const Op& op : program_.body.ops) {
      for (position_ = 0; position_ < tokens; ++position_) {
        history_[position_][static_cast<int>(outputs_of(op)[0])] =
            std::visit([this](const auto& each) { return compute(each); }, op);
      }
    }
    Row all;
    for (int token = 0; token < tokens; ++token) {
      for (const double value : at(token, program_.output("out").value)) all.push_back(value);
    }
    return all;
  }

 private:
  int position() const { return position_; }
  const Row& at(int position, ValueId id) const { return history_[position][static_cast<int>(id)]; }
  const Row& now(ValueId id) const { return at(position(), id); }

  const Row& weight(WeightId id, int index = 0) {
    Row& row = weight_rows_[{id, index}];
    if (row.empty()) {
      const std::vector<float> floats = RandomWeights().row(program_[id], index);
      row.assign(floats.begin(), floats.end());
    }
    return row;
  }

  static double dot(const Row& a, const Row& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  }

  Row compute(const Input& op) const {
    const std::vector<float> floats = Rig::input_of(0, position(), program_[op.out].width);
    return {floats.begin(), floats.end()};
  }

  // No recorded program has these.
  static Row compute(const AllGather& /*op*/) { return {}; }
  static Row compute(const Offload& /*op*/) { return {}; }
  static Row compute(const Spill& /*op*/) { return {}; }
  static Row compute(const Reload& /*op*/) { return {}; }

  Row compute(const ImageInput& op) const {
    Row y = now(op.in);
    if (!image_around(position())) return y;
    const std::vector<float> given = image_row(position(), program_.image_width());
    for (size_t i = 0; i < y.size(); ++i) y[i] = (op.adds ? y[i] : 0) + given[op.first + i];
    return y;
  }

  Row compute(const Clip& op) {
    Row y = now(op.in);
    for (double& x : y) x = std::min(std::max(x, weight(op.low)[0]), weight(op.high)[0]);
    return y;
  }

  Row compute(const Embed& op) {
    if (op.row) return weight(op.table, *op.row);
    const Weight& table = program_[op.table];
    return weight(op.table,
                  table.role == Weight::Role::positions ? position() : 7 * position() % table.rows);
  }

  Row compute(const Norm& op) {
    const int size = program_[op.gain].columns;
    Row y;
    for (auto first = now(op.in).begin(); first != now(op.in).end(); first += size) {
      for (const double value : normalized(op, Row(first, first + size))) y.push_back(value);
    }
    return y;
  }

  Row normalized(const Norm& op, Row x) {
    const auto count = static_cast<double>(x.size());
    const double mean = op.kind == Norm::Kind::layer ? std::reduce(x.begin(), x.end()) / count : 0;
    for (double& value : x) value -= mean;
    const double deviation = std::sqrt(dot(x, x) / count + op.epsilon);
    for (size_t i = 0; i < x.size(); ++i) {
      x[i] = x[i] / deviation * weight(op.gain)[i] + (op.bias ? weight(*op.bias)[i] : 0);
    }
    return x;
  }

  Row compute(const MatMul& op) { return projected(op.parts[0].main, now(op.in)); }

  Row projected(const Projection& by, const Row& x) {
    Row y(program_[by.weight].rows);
    for (int i = 0; i < std::ssize(y); ++i) {
      y[i] = dot(weight(by.weight, i), x) + (by.bias ? weight(*by.bias)[i] : 0);
    }
    return y;
  }

  Row head_of(ValueId id, size_t head, size_t heads) const {
    const auto size = static_cast<std::ptrdiff_t>(now(id).size() / heads);
    const auto first = now(id).begin() + static_cast<std::ptrdiff_t>(head) * size;
    return {first, first + size};
  }

  Row compute(const HeadMatMul& op) {
    Row y;
    for (size_t head = 0; head < op.heads.size(); ++head) {
      Row own = projected({op.heads[head]}, head_of(op.in, head, op.heads.size()));
      own.resize(program_[op.out].width / op.heads.size());
      y.insert(y.end(), own.begin(), own.end());
    }
    return y;
  }

  Row expert_result(const Experts& op, const Experts::Expert& expert, double input_weight) {
    Row x = now(op.in);
    for (double& value : x) value *= input_weight;
    const Row ups = projected(expert.up, x);
    if (!expert.gate) return projected(expert.down, activated(op.rule.activation, ups));
    const Row gates = projected(*expert.gate, x);
    Row inner = activated(op.rule.activation, gates);
    for (size_t i = 0; i < inner.size(); ++i) {
      inner[i] *= ups[i];
      if (!op.rule.clamp) continue;
      const double limit = op.rule.clamp->limit;
      const double gate = std::min(gates[i], limit);
      inner[i] = gate / (1 + std::exp(-op.rule.clamp->slope * gate)) *
                 (std::clamp(ups[i], -limit, limit) + 1);
    }
    return projected(expert.down, inner);
  }

  static bool is_among_top(const Row& all, size_t at, int count) {
    return std::ranges::count_if(all, [&](double other) { return other > all[at]; }) < count;
  }

  Row ranks_of(const Experts& op, Row probs) {
    for (size_t i = 0; op.selection_bias && i < probs.size(); ++i) {
      probs[i] += weight(*op.selection_bias)[i];
    }
    const Experts::Groups& groups = op.rule.groups;
    const std::ptrdiff_t size = std::ssize(probs) / groups.count;
    Row sums;
    for (auto first = probs.begin(); first != probs.end(); first += size) {
      Row group(first, first + size);
      std::ranges::sort(group);
      sums.push_back(std::reduce(group.end() - groups.best_experts, group.end()));
    }
    for (size_t i = 0; i < probs.size(); ++i) {
      if (!is_among_top(sums, i / size, groups.chosen)) probs[i] = -1e9;
    }
    return probs;
  }

  Row compute(const Experts& op) {
    using enum Experts::RoutingWeights;
    const Experts::Rule& rule = op.rule;
    Row probs =
        activated(rule.uses_sigmoid() ? Activation::sigmoid : Activation::exp, now(op.scores));
    const double total = rule.uses_sigmoid() ? 1 : std::reduce(probs.begin(), probs.end());
    for (double& prob : probs) prob /= total;
    const Row ranks = ranks_of(op, probs);
    double chosen = rule.uses_sigmoid() ? rule.epsilon : 0;
    for (size_t i = 0; i < probs.size(); ++i)
      chosen += is_among_top(ranks, i, rule.top_k) ? probs[i] : 0;
    if (rule.routing_weights == softmax_of_all || rule.routing_weights == sigmoid) chosen = 1;
    Row y(program_[op.out].width);
    for (size_t expert = 0; expert < probs.size(); ++expert) {
      if (!is_among_top(ranks, expert, rule.top_k)) continue;
      const double share = probs[expert] / chosen * rule.scale *
                           (op.expert_scales ? weight(*op.expert_scales)[expert] : 1);
      const Row result = expert_result(op, op.experts[expert], rule.weighs_input ? share : 1);
      for (size_t i = 0; i < y.size(); ++i) y[i] += (rule.weighs_input ? 1 : share) * result[i];
    }
    return y;
  }

  Row compute(const Activate& op) const { return activated(op.activation, now(op.in)); }

  static double activated(Activation activation, double x) {
    switch (activation) {
      case Activation::silu:
        return x / (1 + std::exp(-x));
      case Activation::gelu_tanh:
        return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) /
               2;
      case Activation::gelu_erf:
        return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2;
      case Activation::relu:
        return std::max(x, 0.0);
      case Activation::relu_squared:
        return std::pow(std::max(x, 0.0), 2);
      case Activation::sigmoid:
        return 1 / (1 + std::exp(-x));
      case Activation::tanh:
        return std::tanh(x);
      case Activation::exp:
        return std::exp(x);
      case Activation::softplus:
        return std::log1p(std::exp(x));
      case Activation::quick_gelu:  // No op has it.
      case Activation::none:
        break;
    }
    return x;
  }

  static Row activated(Activation activation, Row y) {
    for (double& x : y) x = activated(activation, x);
    return y;
  }

  Row compute(const Affine& op) {
    Row y = now(op.in);
    for (size_t i = 0; i < y.size(); ++i) {
      const auto own = [&](WeightId id) { return weight(id)[i * weight(id).size() / y.size()]; };
      y[i] = std::clamp<double>(y[i] * own(op.gain) + own(op.bias), op.low, op.high);
    }
    return y;
  }

  static double capped(double x, double cap) { return cap == 0 ? x : cap * std::tanh(x / cap); }

  Row compute(const Scale& op) const {
    Row y = now(op.in);
    for (double& x : y) x = capped(x * op.factor, op.cap);
    return y;
  }

  Row compute(const Combine& op) const {
    Row y = now(op.left);
    for (size_t i = 0; i < y.size(); ++i) {
      const double right = now(op.right)[i] * (op.kind == Combine::Kind::subtract ? -1 : 1);
      y[i] = op.kind == Combine::Kind::add || op.kind == Combine::Kind::subtract
                 ? y[i] + right
                 : y[i] * (op.kind == Combine::Kind::gate ? 1 / (1 + std::exp(-right)) : right);
    }
    return y;
  }

  Row compute(const Concatenate& op) const {
    Row y;
    for (const ValueId id : {op.left, op.right}) {
      for (const double x : head_of(id, 0, 1)) y.push_back(x);
    }
    return y;
  }

  Row compute(const Slice& op) const {
    Row y;
    for (int head = 0; head < op.heads; ++head) {
      Row own = head_of(op.in, head, op.heads);
      own.resize(op.first + program_[op.out].width / op.heads);
      y.insert(y.end(), own.begin() + op.first, own.end());
    }
    return y;
  }

  Row compute(const Gather& op) {
    Row y;
    for (const double index : weight(op.order, 0)) {
      const bool exists = index >= 0 && index < program_[op.in].width;
      y.push_back(exists ? now(op.in)[static_cast<size_t>(index)] : 0);
    }
    return y;
  }

  Row head_of(ValueId id, int position, int head, int size) const {
    const auto first = at(position, id).begin() + head * size;
    return {first, first + size};
  }

  static Row rotated(const Row& x, const Rope& rope, int position) {
    Row y = x;
    const int pairs = static_cast<int>(rope.frequencies.size());
    for (int i = 0; i < pairs; ++i) {
      const int low = rope.interleaved ? 2 * i : i;
      const int high = rope.interleaved ? 2 * i + 1 : i + pairs;
      const int along = rope.axes.empty() ? position : rope_position_of(position)[rope.axes[i]];
      const double angle = along * double{rope.frequencies[i]};
      y[low] = rope.magnitude * (x[low] * std::cos(angle) - x[high] * std::sin(angle));
      y[high] = rope.magnitude * (x[high] * std::cos(angle) + x[low] * std::sin(angle));
    }
    return y;
  }

  // Returns the positions that the current token sees.
  std::vector<int> seen_by(const Attention::Shape& shape) const {
    const Window& window = shape.window;
    std::vector<int> seen;
    const auto window_of = [](int at) { return std::ranges::upper_bound(kWindowEnds, at); };
    for (int other = 0; other < std::ssize(history_); ++other) {
      if (shape.in_windows && window_of(other) != window_of(position())) continue;
      const auto image = image_around(other);
      const bool is_in_own_image = image && image == image_around(position());
      if (shape.causal && other > position()) {
        if (shape.sees_whole_images && is_in_own_image) seen.push_back(other);
      } else if ((shape.images_pass_window && is_in_own_image) || window.size == 0 ||
                 other < window.sink_tokens ||
                 (window.is_chunked ? other / window.size == position() / window.size
                                    : std::abs(position() - other) < window.size)) {
        seen.push_back(other);
      }
    }
    return seen;
  }

  double bias_of(const PositionBias& bias, int head, int offset) {
    if (!bias.table) return -double{bias.slopes[head]} * std::abs(offset);
    const int reach = static_cast<int>(bias.buckets.size()) / 2;
    const int bucket = bias.buckets[std::clamp(offset, -reach, reach) + reach];
    return weight(*bias.table)[bucket * bias.table_heads + head];
  }

  Row compute(const Attention& op) {
    const Attention::Shape& shape = op.shape;
    const Rope& rope = program_.ropes[op.rope];
    const std::vector<int> seen = seen_by(shape);
    // With sink tokens, a token's position is its place among those that are kept.
    const bool renumbers = shape.window.sink_tokens > 0;
    const int own = renumbers ? static_cast<int>(seen.size()) - 1 : position();
    const Rope::QueryGrowth& growth = rope.query_growth;
    const double scale =
        shape.scale * (1 + growth.strength * std::log1p((own + growth.offset) / growth.period));
    Row y;
    for (int head = 0; head < shape.heads; ++head) {
      const int kv_head = head * shape.kv_heads / shape.heads;
      const Row query = rotated(head_of(op.query, position(), head, shape.head_size), rope, own);
      Row sums(shape.value_size);
      double total = op.sinks ? std::exp(weight(*op.sinks)[head]) : 0;
      for (int index = 0; index < std::ssize(seen); ++index) {
        const int other = renumbers ? index : seen[index];
        const Row key = head_of(op.key, seen[index], kv_head, shape.head_size);
        const Row value = head_of(op.value, seen[index], kv_head, shape.value_size);
        double score = dot(query, rotated(key, rope, other));
        if (op.latent_query) {
          score += dot(head_of(*op.latent_query, position(), head, shape.value_size), value);
        }
        score = capped(scale * score, shape.score_cap);
        if (op.bias) score += bias_of(*op.bias, head, other - own);
        total += std::exp(score);
        for (int i = 0; i < shape.value_size; ++i) sums[i] += std::exp(score) * value[i];
      }
      for (const double sum : sums) y.push_back(sum / total);
    }
    return y;
  }

  Row compute(const Convolve& op) {
    Row y(now(op.in).size());
    for (size_t i = 0; i < y.size(); ++i) {
      if (op.bias) y[i] = weight(*op.bias)[i];
      for (int age = 0; age < op.taps && age <= position(); ++age) {
        y[i] += weight(op.filters)[(i + 1) * op.taps - 1 - age] * at(position() - age, op.in)[i];
      }
    }
    return y;
  }

  Row compute(const LinearAttention& op) {
    const LinearAttention::Shape& shape = op.shape;
    std::vector<Row>& columns = matrices_[op.out];
    columns.resize(now(op.value).size(), Row(shape.key_size));
    Row y;
    for (int i = 0; i < std::ssize(columns); ++i) {
      const int head = i / shape.value_size;
      const auto key_head = [&](ValueId id) {
        const auto first =
            now(id).begin() + head * shape.key_heads / shape.value_heads * shape.key_size;
        Row x(first, first + shape.key_size);
        const double length = op.is_delta_rule() ? std::sqrt(dot(x, x) + 1e-6) : 1;
        for (double& value : x) value /= length;
        return x;
      };
      const Row key = key_head(op.key);
      const Row query = key_head(op.query);
      const double value = now(op.value)[i];
      const auto softplus = [&](int at) { return std::log1p(std::exp(now(*op.dt)[at])); };
      Row& column = columns[i];
      if (op.rule == LinearAttention::Rule::rwkv) {
        y.push_back(0);
        for (int j = 0, at = head * shape.key_size; j < shape.key_size; ++j, ++at) {
          y[i] += query[j] * (column[j] + weight(*op.bonus)[at] * key[j] * value);
          const double rate = std::exp(weight(op.a_log)[at] + (op.dt ? now(*op.dt)[at] : 0));
          column[j] = column[j] * std::exp(-rate) + key[j] * value;
        }
        continue;
      }
      const double rate = std::exp(weight(op.a_log)[head]);
      if (op.rule == LinearAttention::Rule::mamba) {
        const auto step =
            std::clamp<double>(softplus(head), op.limits.min_step, op.limits.max_step);
        for (int j = 0; j < shape.key_size; ++j) {
          column[j] = column[j] * std::exp(-rate * step) + key[j] * value * step;
        }
        y.push_back(dot(query, column) + weight(*op.bonus)[head] * value);
        continue;
      }
      for (int j = 0; j < shape.key_size; ++j) {
        const int at = op.decays_by_channel() ? head * shape.key_size + j : head;
        column[j] *= std::exp(-rate * softplus(at));
      }
      const double change = (value - dot(key, column)) / (1 + std::exp(-now(*op.beta)[head]));
      for (int j = 0; j < shape.key_size; ++j) column[j] += key[j] * change;
      y.push_back(dot(query, column) / std::sqrt(shape.key_size));
    }
    return y;
  }

  const Program& program_;
  int position_ = 0;
  std::map<ValueId, std::vector<Row>> matrices_;  // Each LinearAttention has every head's columns.
  std::vector<std::vector<Row>> history_;         // [position][value]
  std::map<std::pair<WeightId, int>, Row> weight_rows_;
};

void expect_close(const Case& each, int tokens, const std::vector<float>& actual, CacheType cache) {
  double squares = 0;
  double errors = 0;
  size_t index = 0;
  for (const double expected : Oracle(each.recorded).run(tokens)) {
    squares += expected * expected;
    errors += std::pow(actual.at(index++) - expected, 2);
  }
  // Integer matmuls see their input quantized to 8 bits.
  const bool rounds = std::ranges::any_of(each.recorded.weights, [](const Weight& weight) {
    return weight.role == Weight::Role::projection && !weight.format.is_float();
  });
  const double bound = cache == CacheType::q8 ? 3e-2 : rounds ? 1.2e-2 : 2e-5;
  EXPECT_LT(std::sqrt(errors / squares), bound) << each.name;
}

void expect_close(const Case& each, int tokens, CacheType cache = CacheType::f32) {
  const auto backend = make_reference_backend();
  Rig rig(*backend, compile(each.recorded), RandomWeights(), cache);
  expect_close(each, tokens, rig.step({{0, tokens}}), cache);
}

TEST(Oracle, QuickGelu) {
  Builder model;
  model.output("out", model.activate(model.input(8), Activation::quick_gelu));
  const auto backend = make_reference_backend();
  const auto actual =
      Rig(*backend, compile(std::move(model).finish()), RandomWeights()).step({{0, 1}});
  for (size_t at = 0; const double x : Rig::input_of(0, 0, 8)) {
    EXPECT_NEAR(actual.at(at++), x / (1 + std::exp(-1.702 * x)), 1e-6);
  }
}

TEST(Oracle, AttentionThatSeesWholeImages) { expect_close(whole_images_case(), 275); }

TEST(Oracle, ATowerInPasses) {
  const Case tower = tower_case(kF32);
  const Program split = split_passes(compile(tower.recorded));
  // The residual stream keeps one slot throughout, and the first layer's result another.
  EXPECT_EQ(split.cache.state_slots, 2);
  expect_close(tower, kWindowEnds.back(),
               run_in_passes(*make_reference_backend(), split, 50, CacheType::f32), CacheType::f32);
}

TEST(Oracle, RowOps) {
  for (const Case& each : row_cases()) expect_close(each, 10);
}

TEST(Oracle, EveryWeightFormat) {
  for (const Case& each : matmul_cases()) expect_close(each, 5);
}

TEST(Oracle, Experts) {
  for (const Case& each : expert_cases()) expect_close(each, 10);
}

TEST(Oracle, RecurrentOps) {
  for (const Case& each : recurrent_cases()) expect_close(each, 70);
}

TEST(Oracle, AttentionThatSeesLaterTokens) {
  for (const Case& each : encoder_cases()) expect_close(each, 140);
}

TEST(Oracle, Attention) {
  for (const Case& each : attention_cases()) expect_close(each, 270);
}

TEST(Oracle, AttentionOverAnEightBitCache) {
  for (const Case& each : attention_cases()) expect_close(each, 140, CacheType::q8);
}

}  // namespace
}  // namespace plait::backend
