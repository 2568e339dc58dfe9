#include "backend/self_check.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "backend/reference/reference_backend.h"
#include "program/builder.h"
#include "program/compile.h"

namespace plait::backend {
namespace {
using program::Activation;
using program::Program;
using program::ValueId;
using program::WeightFormat;

// This is whole blocks and panels, so no weight needs zeros as padding.
constexpr int kHeadSize = 32;
constexpr int kTokens = 40;

// Supplies random bytes. Those that may hold an exponent make halves and floats that are near 1.
class ArbitraryWeights final : public program::WeightSource {
 public:
  void read(const program::Weight& weight, int /*first_panel*/,
            std::span<std::byte> out) const override {
    std::seed_seq seed(weight.tensor.name.begin(), weight.tensor.name.end());
    std::minstd_rand random(seed);
    for (size_t at = 0; at < out.size(); ++at) {
      const auto bits = random() >> 8;
      out[at] = static_cast<std::byte>(at % 2 == 0 ? bits : (bits & 0x83) | 0x3C);
    }
  }
};

// The scores come straight from a table, so that every back end chooses the same experts.
ValueId record_experts(program::Builder& model, ValueId in) {
  std::vector<program::Builder::ExpertTensors> experts;
  for (const std::string name : {"first", "second", "third"}) {
    experts.push_back({{{name + " gate"}}, {{name + " up"}}, {{name + " down"}}});
  }
  const ValueId scores = model.embed_tokens({"scores"}, 2 * kHeadSize, 3);
  return model.experts(in, scores, kHeadSize, experts,
                       {2, program::Experts::RoutingWeights::softmax_of_top_k, Activation::silu});
}

// Each result goes straight to the output, so that no later rounding hides a fault.
Program record_layer() {
  std::vector<WeightFormat> formats = {program::kF32, program::kF16};
  for (const int bits : {4, 5, 6, 8}) {
    formats.push_back({.bits = bits});
    formats.push_back({.bits = bits,
                       .super_block = 2 * kHeadSize,
                       .group = bits < 6 ? 32 : 16,
                       .has_sub_scales = true,
                       .has_offset = bits < 6});
  }

  program::Builder model;
  const ValueId value = model.embed_tokens({"embedding"}, 2 * kHeadSize, kHeadSize);
  const ValueId key = model.layer_norm(value, {"gain"}, {"bias"}, 1e-5F);
  const ValueId mixed = model.attention(model.concatenate(value, key), key, value,
                                        {2, 1, kHeadSize, 0.1F}, {.frequencies = {1, 0.1F}});
  const ValueId rate = model.embed_tokens({"rate"}, 2 * kHeadSize, 1);
  const ValueId recalled =
      model.delta_rule(model.convolve(key, {.name = "filters", .filter_taps = 4}), key, value, rate,
                       rate, {"log rate"}, {1, 1, kHeadSize, kHeadSize});
  const ValueId gate = model.activate(model.scale(mixed, 2, 3), Activation::silu);
  ValueId out = model.concatenate(model.concatenate(mixed, recalled), model.multiply(gate, mixed));
  for (size_t index = 0; index < formats.size(); ++index) {
    out = model.concatenate(out, model.linear(mixed, kHeadSize, {std::to_string(index)}));
  }
  model.output("out", model.concatenate(out, record_experts(model, value)));

  Program recorded = std::move(model).finish();
  auto format = formats.begin();
  for (program::Weight& weight : recorded.weights) {
    if (weight.role != program::Weight::Role::projection) continue;
    weight.format = format == formats.end() ? program::kQ8 : *format++;
  }
  return program::compile(std::move(recorded));
}

// Checks the top-k of a back end that has one.
bool lists_the_best(Executor& executor, int width) {
  const TopKRequest asked{.row = 0, .ids = width, .count = 1, .scale = 1};
  const std::span<const TopK> lists = executor.top_k("out", {&asked, 1});
  if (lists.empty()) return true;
  const std::span<const float> row = executor.read("out")[0];
  const float best = std::ranges::max(row);
  return std::ranges::any_of(lists[0].candidates, [&](const Candidate& candidate) {
    return candidate.token >= 0 && candidate.token < width &&
           candidate.logit == row[candidate.token] &&
           best - candidate.logit <= 0.01F * std::abs(best);
  });
}

// Returns no results if the back end's top-k contradicts them.
std::vector<float> results_of(Backend& backend, const Program& layer, int many_rows) {
  constexpr int kPages = ceil_div(kTokens, kPageTokens);
  std::vector<std::vector<PageId>> tables = {std::vector<PageId>(kPages)};
  std::iota(tables[0].begin(), tables[0].end(), 0);
  Batch batch{std::vector<TokenId>(kTokens), {{0, kTokens, tables, kLoneState}}};
  std::iota(batch.tokens.begin(), batch.tokens.end(), 0);

  const auto weights = backend.load(layer, ArbitraryWeights(), {});
  std::vector<float> results;
  // One row, a few and many take different paths through a matmul.
  for (const auto& [cache, count] :
       {std::pair{CacheType::f32, 1}, {CacheType::q8, 4}, {CacheType::f16, many_rows}}) {
    const auto executor = backend.bind(layer, weights, {kTokens, many_rows, kPages, cache});
    executor->submit(batch);
    executor->wait();
    std::vector<int> rows(count);
    std::iota(rows.begin(), rows.end(), kTokens - count);
    executor->pick(rows);
    for (int row = 0; row < count; ++row) {
      const std::span<const float> out = executor->read("out")[row];
      results.insert(results.end(), out.begin(), out.end());
    }
    if (!lists_the_best(*executor, executor->read("out").width)) return {};
  }
  return results;
}

// Quantizing at other places moves results by about 1% of the largest beside them.
bool is_near(std::span<const float> found, std::span<const float> expected) {
  constexpr float kTolerance = 0.05F;
  float largest = 0;
  for (const float x : expected) largest = std::max(largest, std::abs(x));
  return std::ranges::equal(found, expected, [&](float one, float other) {
    return std::abs(one - other) <= kTolerance * largest;
  });
}

}  // namespace

bool gives_reference_bits(Backend& backend) {
  constexpr int kManyRows = 10;
  const Program layer = record_layer();
  const auto bits = [](float x) { return std::bit_cast<std::uint32_t>(x); };
  return std::ranges::equal(results_of(backend, layer, kManyRows),
                            results_of(*make_reference_backend(), layer, kManyRows), {}, bits,
                            bits);
}

bool nears_reference(Backend& backend) {
  const Program layer = record_layer();
  const std::vector<float> found = results_of(backend, layer, kTokens);
  const std::vector<float> expected = results_of(*make_reference_backend(), layer, kTokens);
  if (found.size() != expected.size()) return false;
  for (size_t at = 0; at < expected.size(); at += kHeadSize) {
    if (!is_near({&found[at], kHeadSize}, {&expected[at], kHeadSize})) return false;
  }
  return true;
}

}  // namespace plait::backend
