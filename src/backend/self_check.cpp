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

// A head fills whole blocks and panels, so no weight needs zeros as padding.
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
    using Tensors = program::Builder::ProjectionTensors;
    experts.push_back({Tensors{{name + " gate"}}, {{name + " up"}}, {{name + " down"}}});
  }
  const ValueId scores = model.embed_tokens({"scores"}, 2 * kHeadSize, 3);
  return model.experts(in, scores, kHeadSize, experts,
                       {2, program::Experts::RoutingWeights::softmax_of_top_k, Activation::silu});
}

std::vector<WeightFormat> checked_formats() {
  std::vector<WeightFormat> formats = {program::kF32, program::kF16};
  for (const int bits : {4, 5, 6, 8}) {
    formats.push_back({.bits = bits});
    formats.push_back({.bits = bits,
                       .super_block = 2 * kHeadSize,
                       .group = bits == 6 ? 16 : 32,
                       .has_sub_scales = true,
                       .has_offset = bits < 6});
  }
  // Each costs a GPU's driver some pipelines, so these four stand for all ways to decode the rest.
  using program::SubScaleType;
  formats.insert(formats.end(),
                 {{.bits = 2,
                   .group = 16,
                   .has_sub_scales = true,
                   .has_offset = true,
                   .sub_scale_type = SubScaleType::uint4},
                  {.bits = 3, .has_sub_scales = true, .codebook = {-15, -9, -5, -2, 1, 4, 8, 14}},
                  {.bits = 4,
                   .has_sub_scales = true,
                   .sub_scale_type = SubScaleType::e4m3,
                   .codebook = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}},
                  lattice_format(program::Lattice::iq2_xs)});
  return formats;
}

// Ends a layer with a matmul of `in` in each format, and with experts. Each result goes straight to
// the output, after `out`, so that no later rounding hides a fault.
Program finish_with_matmuls(program::Builder model, ValueId out, ValueId in, ValueId experts_in) {
  const std::vector<WeightFormat> formats = checked_formats();
  for (size_t index = 0; index < formats.size(); ++index) {
    out = model.concatenate(out, model.linear(in, kHeadSize, {std::to_string(index)}));
  }
  model.output("out", model.concatenate(out, record_experts(model, experts_in)));

  Program recorded = std::move(model).finish();
  auto format = formats.begin();
  for (program::Weight& weight : recorded.weights) {
    if (weight.role != program::Weight::Role::projection) continue;
    weight.format = format == formats.end() ? program::kQ8 : *format++;
  }
  return program::compile(std::move(recorded));
}

Program record_layer() {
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
  const ValueId out =
      model.concatenate(model.concatenate(mixed, recalled), model.multiply(gate, mixed));
  return finish_with_matmuls(std::move(model), out, mixed, value);
}

// Its matmuls have several K splits of several rounds each, and its heads are as wide as most
// models'.
Program record_wide_layer() {
  constexpr int kWidth = 2112;
  constexpr int kWideHead = 128;
  program::Builder model;
  const auto embed = [&](const char* name, int width) {
    return model.embed_tokens({name}, 2 * kHeadSize, width);
  };
  const ValueId query = embed("queries", 2 * kWideHead);
  const ValueId key = embed("keys", kWideHead);
  const ValueId value = embed("values", kWideHead);
  const ValueId mixed =
      model.attention(query, key, value, {2, 1, kWideHead, 0.3F}, {.frequencies = {1, 0.1F}});
  const ValueId in = model.rms_norm(embed("embedding", kWidth), {"gain"}, 1e-5F);
  return finish_with_matmuls(std::move(model), mixed, in, in);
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

// One sequence on the wide layer, long enough for three KV splits.
class LongSequence {
 public:
  static constexpr int kPositions = 300;
  static constexpr int kManyRows = 130;  // These take the largest tiles of any device.

  LongSequence(Backend& backend, const Program& layer)
      : executor_(
            backend.bind(layer, backend.load(layer, ArbitraryWeights(), {}),
                         {.step_tokens = kPositions, .picked_rows = kManyRows, .pages = kPages})) {
    std::iota(tables_[0].begin(), tables_[0].end(), 0);
  }

  // Runs the last `tokens` positions as one batch, and returns the results of the last `picked`.
  // The first call must run all positions.
  std::vector<float> last_rows(int tokens, int picked) {
    Batch batch{.segments = {{kPositions - tokens, tokens, tables_}}};
    for (int position = kPositions - tokens; position < kPositions; ++position) {
      batch.tokens.push_back(position % (2 * kHeadSize - 3));
    }
    executor_->submit(batch);
    executor_->wait();
    std::vector<int> rows(picked);
    std::iota(rows.begin(), rows.end(), tokens - picked);
    executor_->pick(rows);
    const Rows out = executor_->read("out");
    std::vector<float> results;
    for (int row = 0; row < picked; ++row)
      results.insert(results.end(), out[row].begin(), out[row].end());
    return results;
  }

 private:
  static constexpr int kPages = ceil_div(kPositions, kPageTokens);

  std::unique_ptr<Executor> executor_;
  std::vector<std::vector<PageId>> tables_ = {std::vector<PageId>(kPages)};
};

bool has_same_bits(std::span<const float> found, std::span<const float> expected) {
  const auto bits = [](float x) { return std::bit_cast<std::uint32_t>(x); };
  return std::ranges::equal(found, expected, {}, bits, bits);
}

// Quantizing at other places moves results by about 1% of the largest beside them.
bool is_near(std::span<const float> found, std::span<const float> expected) {
  constexpr float kTolerance = 0.05F;
  if (found.size() != expected.size()) return false;
  for (size_t at = 0; at < expected.size(); at += kHeadSize) {
    const std::span<const float> block = expected.subspan(at, kHeadSize);
    float largest = 0;
    for (const float x : block) largest = std::max(largest, std::abs(x));
    const auto agree = [&](float one, float other) {
      return std::abs(one - other) <= kTolerance * largest;
    };
    if (!std::ranges::equal(found.subspan(at, kHeadSize), block, agree)) return false;
  }
  return true;
}

}  // namespace

bool gives_reference_bits(Backend& backend) {
  constexpr int kManyRows = 10;
  const Program layer = record_layer();
  return has_same_bits(results_of(backend, layer, kManyRows),
                       results_of(*make_reference_backend(), layer, kManyRows));
}

std::optional<std::string_view> find_gpu_fault(Backend& backend) {
  constexpr std::string_view kWrong = "wrong results";
  const auto reference = make_reference_backend();
  const Program layer = record_layer();
  if (!is_near(results_of(backend, layer, kTokens), results_of(*reference, layer, kTokens)))
    return kWrong;

  const Program wide = record_wide_layer();
  const std::vector<float> expected =
      LongSequence(*reference, wide).last_rows(LongSequence::kPositions, 1);
  LongSequence sequence(backend, wide);
  const std::vector<float> prefilled =
      sequence.last_rows(LongSequence::kPositions, LongSequence::kManyRows);
  if (!is_near(std::span(prefilled).last(expected.size()), expected)) return kWrong;
  // These take flash decoding, which the prefill did not, and the matmuls' other kernels.
  for (const int rows : {20, 4, 1}) {
    const std::vector<float> again = sequence.last_rows(rows, rows);
    if (!has_same_bits(again, std::span(prefilled).last(again.size()))) {
      return "results that depend on the batch size";
    }
  }
  return std::nullopt;
}

}  // namespace plait::backend
