#include "backend/gpu/checks.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <set>

#include "backend/cases.h"
#include "backend/reference/reference_backend.h"
#include "backend/rig.h"
#include "backend/self_check.h"
#include "base/error.h"
#include "program/builder.h"
#include "program/compile.h"
#include "program/split_passes.h"
#include "sampling/noise.h"

namespace plait::backend {
namespace gpu_check {
namespace {
using program::Builder;
using program::Program;
using program::ValueId;
using Floats = std::vector<float>;
using Steps = std::function<Floats(Rig&)>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

// The tolerances are fractions of the results' root mean square. Sums in another order differ in
// their last bits, and now and then that tips a rounding to 16 or 8 bits. With a q8 cache, the
// reference also quantizes queries and probabilities, and a GPU does not. Tensor cores take them as
// half floats, each within 2^-11, where the reference has floats.
constexpr double kFloatTolerance = 1e-5;
constexpr double kHalfTolerance = 1e-3;
// Tensor cores round the inputs of half weights to 11 bits, which tips many later roundings to 8.
constexpr double kTf32Tolerance = 1e-3;
constexpr double kTf32AndIntegerTolerance = 5e-3;
constexpr double kIntegerTolerance = 1e-3;
constexpr double kQ8CacheTolerance = 2e-2;

constexpr Capacity capacity_with(CacheType cache, int picked_rows = 70) {
  return {.step_tokens = 320,
          .picked_rows = picked_rows,
          .pages = 32,
          .cache_type = cache,
          .states = 20};
}

double tolerance_for(const Program& program, CacheType cache) {
  const bool attends = program.cache.has_heads();
  if (attends && cache == CacheType::q8) return kQ8CacheTolerance;
  bool has_integers = false;
  bool multiplies_halves = false;
  for (const program::Weight& weight : program.weights) {
    has_integers |= !weight.format.is_float();
    multiplies_halves |=
        weight.role == program::Weight::Role::projection && weight.format == program::kF16;
  }
  if (multiplies_halves) return has_integers ? kTf32AndIntegerTolerance : kTf32Tolerance;
  if (has_integers) return kIntegerTolerance;
  return attends && cache == CacheType::f16 ? kHalfTolerance : kFloatTolerance;
}

void require_near(const Floats& actual, const Floats& expected, double tolerance) {
  if (actual.size() != expected.size() || actual.empty()) {
    fail("{} results for {}", actual.size(), expected.size());
  }
  const auto count = static_cast<double>(expected.size());
  const double typical = std::sqrt(
      std::inner_product(expected.begin(), expected.end(), expected.begin(), 0.0) / count);
  const double max_for_one = std::min(30 * tolerance, 0.25);
  double squares = 0;
  for (size_t at = 0; at < actual.size(); ++at) {
    const double error = std::abs(double{actual[at]} - expected[at]);
    if (!(error <= max_for_one * (typical + std::abs(expected[at])))) {
      fail("result {} is {}, not {}", at, actual[at], expected[at]);
    }
    squares += error * error;
  }
  const double error = std::sqrt(squares / count) / typical;
  if (!(error <= tolerance)) fail("the results are off by {}, more than {}", error, tolerance);
}

void require_same_bits(const Floats& actual, const Floats& expected, std::string_view how) {
  if (actual.size() != expected.size() || actual.empty()) {
    fail("{}, {} results for {}", how, actual.size(), expected.size());
  }
  for (size_t at = 0; at < actual.size(); ++at) {
    if (std::bit_cast<int>(actual[at]) != std::bit_cast<int>(expected[at])) {
      fail("{}, result {} is {}, not {}", how, at, actual[at], expected[at]);
    }
  }
}

void require_conformance(Backend& backend, const Program& program, const Steps& steps,
                         CacheType cache = CacheType::f16) {
  const auto reference = make_reference_backend();
  Rig expected(*reference, program, RandomWeights(), capacity_with(cache));
  Rig actual(backend, program, RandomWeights(), capacity_with(cache));
  require_near(steps(actual), steps(expected), tolerance_for(program, cache));
}

// Runs sequence 0 in one step, and then in chunks that meet each kernel, beside a neighbour and
// with rejected drafts between them.
void require_invariance(Backend& backend, const Program& program, const std::vector<int>& chunks,
                        const Capacity& capacity = capacity_with(CacheType::f16)) {
  const int tokens = std::accumulate(chunks.begin(), chunks.end(), 0);
  const Floats whole = Rig(backend, program, RandomWeights(), capacity).step({{0, tokens}});
  Rig rig(backend, program, RandomWeights(), capacity);
  Floats chunked;
  for (const int chunk : chunks) {
    const Floats both = chunk == 1 ? rig.step({{0, 1}}) : rig.step({{1, 1}, {0, chunk}});
    chunked.insert(chunked.end(), both.end() - std::ssize(whole) / tokens * chunk, both.end());
    if (program.cache.is_recurrent()) {
      rig.step({{.sequence = 0, .tokens = 1 + chunk % 21, .is_rejected = true}});
    }
  }
  require_same_bits(chunked, whole, "in chunks");
}

template <class Record>
Case case_of(std::string name, int width, const program::WeightFormat& format, Record record,
             program::Output::Rows rows = program::Output::Rows::picked) {
  Builder model;
  model.output("out", record(model, model.input(width)), rows);
  Program recorded = std::move(model).finish();
  for (program::Weight& weight : recorded.weights) {
    if (weight.role != program::Weight::Role::vector) weight.format = format;
  }
  return {std::move(name), std::move(recorded)};
}

// These have K splits of several blocks, the last of them short, and matrices that outgrow a small
// buffer.
std::vector<Case> large_cases() {
  const auto matmul = [](Builder& model, ValueId x) { return model.linear(x, 40, {"w"}); };
  const auto tied = [](Builder& model, ValueId /*x*/) {
    const ValueId tokens = model.embed_tokens({"table"}, 70, 480);
    return model.unembed(model.add(tokens, model.embed_positions({"places"}, 100, 480)), 70,
                         {"table"});
  };
  return {case_of("long rows of 4 bits", 1080, {4, 256, 32, true}, matmul),
          case_of("long rows of 6 bits", 1080, {6, 96, 16, true}, matmul),
          case_of("long rows of halves", 620, program::kF16, matmul),
          case_of("a tied table", 8, program::kF32, tied)};
}

// Each matmul quantizes its result for the next, with and without a deferred norm. The weights take
// the formats in turn, and the gate shares a dispatch with its factor only if theirs are the same.
Case fused_block(std::string name, int width, const std::vector<program::WeightFormat>& formats) {
  Builder model;
  const ValueId x = model.input(width);
  const ValueId normed = model.rms_norm(x, {"first gain"}, 1e-5F);
  const ValueId gate = model.linear(normed, 140, {"gate"}, program::Tensor{"gate bias"});
  const ValueId up = model.linear(normed, 140, {"up"}, program::Tensor{"up bias"});
  const ValueId inner = model.multiply(model.activate(gate, program::Activation::silu), up);
  const ValueId sum = model.add(x, model.linear(inner, width, {"down"}));
  const ValueId last = model.linear(model.rms_norm(sum, {"second gain"}, 0.5F), 8, {"w"});
  model.output("out", last);
  Program recorded = std::move(model).finish();
  size_t next = 0;
  for (program::Weight& weight : recorded.weights) {
    if (weight.role != program::Weight::Role::vector)
      weight.format = formats[next++ % formats.size()];
  }
  return {std::move(name), std::move(recorded)};
}

Case attention_case(std::string name, const program::Attention::Shape& shape) {
  const int key_width = shape.kv_heads * shape.head_size;
  return case_of(std::move(name), key_width, program::kF32, [&](Builder& model, ValueId x) {
    ValueId query = model.rms_norm(x, {"queries"}, 0);
    while (model.width(query) < shape.heads * shape.head_size) {
      query = model.concatenate(query, model.rms_norm(x, {std::to_string(model.width(query))}, 0));
    }
    return model.attention(query, model.rms_norm(x, {"keys"}, 0), x, shape, {{1, 0.37F, 1e-3F}});
  });
}

// The norms of heads are fused into the attention, unless something else reads their result.
Case normed_heads_case(std::string name, int head_size, bool shares_keys) {
  return case_of(std::move(name), 2 * head_size, program::kF32, [&](Builder& model, ValueId x) {
    const ValueId raw = model.concatenate(x, model.scale(x, 3, 2));
    const ValueId query = model.rms_norm_heads(raw, head_size, {"queries"}, 1e-2F);
    const ValueId key = model.rms_norm_heads(x, head_size, {"keys"}, 0.3F);
    return model.attention(query, key, shares_keys ? key : x, {4, 2, head_size, 0.2F},
                           {{1, 0.37F, 1e-3F}});
  });
}

// Runs batches of one segment on the given pages.
class Lone {
 public:
  Lone(Backend& backend, const Program& program, CacheType cache, int context_tokens = 0)
      : executor_(backend.bind(program, backend.load(program, RandomWeights(), {}),
                               {.step_tokens = 80,
                                .picked_rows = 4,
                                .pages = 8,
                                .cache_type = cache,
                                .context_tokens = context_tokens,
                                .segments = 1})) {}

  Executor& executor() { return *executor_; }

  Floats last_row(int position, int tokens, const std::vector<PageId>& pages, const Floats& input,
                  const std::vector<PageCopy>& copies = {}) {
    const std::vector<std::vector<PageId>> tables = {pages};
    const Batch batch{std::vector<TokenId>(tokens), {{position, tokens, tables}}, copies, input};
    executor_->submit(batch);
    executor_->wait();
    executor_->pick(std::vector{tokens - 1});
    const std::span<const float> row = executor_->read("out")[0];
    return {row.begin(), row.end()};
  }

 private:
  std::unique_ptr<Executor> executor_;
};

// The context is three pages over and over. A long run takes it in several rounds, and a lone row
// with flash decoding.
void check_a_long_context(Backend& backend, int position, int window, int size = 8) {
  const Program program = program::compile(attention_case("", {1, 1, size, 0.3F, window}).recorded);
  const auto last_rows = [&](Backend& on) {
    Lone lone(on, program, CacheType::f16, position + 80);
    lone.last_row(0, 48, {0, 1, 2}, random_floats(48 * size, 1));
    std::vector<PageId> pages;
    while (std::ssize(pages) < position / kPageTokens) pages.push_back(std::ssize(pages) % 3);
    pages.insert(pages.end(), {3, 4, 5, 6, 7});
    const Floats input = random_floats(66 * size, 2);
    const Floats in_a_run = lone.last_row(position, 66, pages, input);
    Floats alone = lone.last_row(position + 65, 1, pages, {input.end() - size, input.end()});
    require_same_bits(alone, in_a_run, "alone");
    // So many rows are short of slots, so each takes its first splits in turn.
    require_same_bits(
        lone.last_row(position + 42, 24, pages, {input.end() - 24 * size, input.end()}), in_a_run,
        "among 24");
    return alone;
  };
  require_near(last_rows(backend), last_rows(*make_reference_backend()), kHalfTolerance);
}

// This is for shapes that are too slow to emulate in a busy server.
void check_a_short_context(Backend& backend, const program::Attention::Shape& shape) {
  const Program program = program::compile(attention_case("", shape).recorded);
  for (const CacheType cache : {CacheType::f16, CacheType::q8}) {
    require_conformance(
        backend, program,
        [](Rig& rig) {
          return rig.step({{0, 19}, {1, 1}});
        },
        cache);
    require_invariance(backend, program, {3, 1, 2}, capacity_with(cache));
  }
}

// There are more copies than one dispatch takes, and each needs the one before it.
void check_copies_in_order(Backend& backend) {
  const Program program = program::compile(attention_case("", {2, 2, 8, 0.3F}).recorded);
  Lone lone(backend, program, CacheType::f16);
  lone.last_row(0, 5, {0}, random_floats(5 * 16, 1));
  const Floats expected = lone.last_row(5, 1, {0}, random_floats(16, 2));
  std::vector<PageCopy> copies;
  for (int copy = 0; copy < 70; ++copy) {
    copies.push_back({copy % 7, (copy + 1) % 7});
    copies.push_back({7, copy % 7});
  }
  require_same_bits(lone.last_row(5, 1, {0}, random_floats(16, 2), copies), expected, "copied");
}

void check_a_page_after_nans(Backend& backend, CacheType cache) {
  const auto attend = [](Builder& model, ValueId x) {
    return model.attention(x, x, x, {1, 1, 16, 1});
  };
  Lone lone(backend, program::compile(case_of("", 16, program::kF32, attend).recorded), cache);
  lone.last_row(0, 16, {0}, Floats(16 * 16, kNaN));
  require_near(lone.last_row(0, 2, {0}, Floats(2 * 16, 3)), Floats(16, 3),
               cache == CacheType::q8 ? kHalfTolerance : kFloatTolerance);
}

void check_that_a_nan_shows(Backend& backend) {
  const auto capped = [](Builder& model, ValueId x) {
    return model.scale(model.linear(x, 8, {"w"}), 1, 30);
  };
  Lone lone(backend, program::compile(case_of("", 40, program::kQ4, capped).recorded),
            CacheType::f16);
  for (const float bad : {kNaN, kInfinity}) {
    Floats input = random_floats(40, 1);
    input[3] = bad;
    const float result = lone.last_row(0, 1, {}, input)[0];
    if (std::isfinite(result)) fail("an input of {} gave {}", bad, result);
  }
}

bool is_allowed(const TopKRequest& asked, TokenId id) {
  return asked.allowed.empty() || (asked.allowed[id / 32] >> id % 32 & 1) != 0;
}

void require_top_k(const TopK& list, const TopKRequest& asked, std::span<const float> row,
                   const sampling::Noise& noise) {
  if (list.logit != row[asked.token]) fail("token {} has the logit {}", asked.token, list.logit);
  std::set<TokenId> listed;
  for (const Candidate& candidate : list.candidates) {
    if (candidate.token >= asked.ids || !listed.insert(candidate.token).second ||
        candidate.logit != row[candidate.token]) {
      fail("token {} is listed wrongly", candidate.token);
    }
  }
  double rest = -kInfinity;
  double min_listed = kInfinity;
  double weight = 0;
  int possible = 0;
  for (TokenId id = 0; id < asked.ids; ++id) {
    const double scaled = is_allowed(asked, id) ? double{row[id]} * asked.scale : -kInfinity;
    const double score = scaled + (asked.noise_key ? noise.at(id) : 0);
    weight += std::exp(scaled);
    possible += std::isfinite(scaled) ? 1 : 0;
    if (listed.contains(id)) min_listed = std::min(min_listed, score);
    if (!listed.contains(id)) rest = std::max(rest, score);
  }
  const auto is_near = [](double a, double b) { return a == b || std::abs(a - b) < 2e-4; };
  if (std::ssize(listed) != std::min(asked.count, possible) || min_listed < rest - 1e-3) {
    fail("the {} listed tokens are not the best {}", listed.size(), asked.count);
  }
  if (!is_near(list.max_omitted, rest)) fail("the rest reach {}, not {}", rest, list.max_omitted);
  if (!is_near(list.log_sum_exp, std::log(weight))) {
    fail("the log of the weight is {}, not {}", std::log(weight), list.log_sum_exp);
  }
}

void check_top_k(Backend& backend) {
  constexpr int kWidth = 5003;
  const auto same = [](Builder& /*model*/, ValueId x) { return x; };
  Lone lone(backend, program::compile(case_of("", kWidth, program::kF32, same).recorded),
            CacheType::f16);
  Floats logits = random_floats(4 * kWidth, 1);
  std::fill_n(&logits[kWidth + 2], kWidth - 3, -kInfinity);
  logits[3 * kWidth + 77] = kNaN;
  lone.last_row(0, 4, {}, logits);
  lone.executor().pick(std::vector{3, 2, 1, 0});
  for (int seed = 0; seed < 6; ++seed) {
    const sampling::Noise noise(seed, 1, 2);
    const std::vector<std::uint32_t> mask(seed % 2 * ceil_div(kWidth, 32), 0x10204081U << seed / 2);
    const std::vector<TopKRequest> asked = {
        {1, kWidth, 1 + seed, 0.7F, noise.key(), mask},
        {2, kWidth, 5, 1},
        {3, kWidth - 900 * seed, seed < 2 ? 64 : 1, 3, {}, mask, 99 * seed},
        {0, kWidth, 1, 1}};
    const std::span<const TopK> lists = lone.executor().top_k("out", asked);
    if (lists.size() != asked.size()) fail("{} lists for {}", lists.size(), asked.size());
    for (int at = 0; at < 3; ++at) {
      require_top_k(lists[at], asked[at],
                    std::span(logits).subspan((3 - asked[at].row) * kWidth, kWidth), noise);
    }
    if (std::isfinite(lists[3].log_sum_exp)) fail("a NaN goes unnoticed");
  }
}

// Samples by the textbook: it sorts, filters and adds noise.
TokenId plain_draw(std::span<const float> row, const TopKRequest& asked) {
  std::vector<TokenId> ids(asked.ids);
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::stable_sort(ids, std::greater(), [&](TokenId id) { return row[id]; });
  const auto weight = [&](TokenId id) {
    return std::exp((double{row[id]} - row[ids[0]]) * asked.scale);
  };
  if (asked.draw.top_k > 0 && !asked.noise_key) ids.resize(asked.draw.top_k);
  double total = 0;
  for (const TokenId id : ids) total += weight(id);
  const sampling::Noise noise(asked.noise_key.value_or(asked.draw.noise_key));
  const auto score = [&](TokenId id) { return std::log(weight(id)) + noise.at(id); };
  TokenId winner = ids[0];
  double above = 0;
  for (const TokenId id : ids) {
    if (above >= asked.draw.top_p * total || weight(id) < asked.draw.min_p) break;
    if (score(id) > score(winner)) winner = id;
    above += weight(id);
  }
  return winner;
}

// The logits are a token's own embedding, so each step shows which tokens it was run with.
void check_queued_steps(Backend& backend) {
  constexpr int kWidth = 200;
  Builder model;
  model.output("out", model.embed_tokens({"table"}, kWidth, kWidth), program::Output::Rows::picked);
  const Program program = program::compile(std::move(model).finish());
  const auto executor =
      backend.bind(program, backend.load(program, RandomWeights(), {}), {8, 5, 0});
  Batch batch{.tokens = {0, 1, 2, 3, 4}, .segments = std::vector<Segment>(5, {0, 1})};
  std::vector<TokenId> tokens = batch.tokens;
  executor->submit(batch);
  for (int row = 0; row < 5; ++row) batch.tokens[row] = drawn_token(4 - row);
  for (std::uint64_t key = 0; key < 4; ++key) {
    std::vector<Floats> rows;
    for (const TokenId token : tokens)
      rows.push_back(RandomWeights().row(program.weights[0], token));
    const float scale = 4 / std::ranges::max(rows[0]);
    const std::vector<TopKRequest> asked = {
        {.row = 0, .ids = kWidth, .count = 2, .scale = 1},
        {.row = 1, .ids = kWidth, .count = 2, .scale = scale, .noise_key = key},
        {.row = 2, .ids = kWidth, .count = 22, .scale = scale, .draw = {20, 0.8F, 0, key}},
        {.row = 3, .ids = kWidth, .count = 64, .scale = scale, .draw = {0, 0.3F, 0, key}},
        {.row = 4, .ids = kWidth, .count = 64, .scale = scale, .draw = {0, 1, 0.5F, key}}};
    executor->pick(std::vector{0, 1, 2, 3, 4});
    const std::span<const TopK> lists = executor->top_k_and_submit("out", asked, batch);
    for (int row = 0; row < 5; ++row) {
      tokens[4 - row] = plain_draw(rows[row], asked[row]);
      if (lists[row].drawn != tokens[4 - row]) {
        fail("request {} drew {}, not {}", row, lists[row].drawn, tokens[4 - row]);
      }
    }
    const std::span<const float> last = executor->read_some("out", std::vector{3})[3];
    require_same_bits({last.begin(), last.end()}, {rows[3].begin(), rows[3].begin() + kWidth},
                      "behind a queued step");
  }
}

class CheckList {
 public:
  std::vector<GpuCheck> take() {
    if (!quick_.empty()) fail("There is no check named {}", *quick_.begin());
    return std::move(checks_);
  }

  void add(const std::string& name, const std::function<void(Backend&)>& check,
           bool fits_small_buffers = true) {
    const auto run = [check](Backend& backend) -> std::string {
      try {
        check(backend);
        return "";
      } catch (const Error& error) {
        return error.what();
      }
    };
    checks_.push_back({name, run, quick_.erase(name) > 0, fits_small_buffers});
  }

  void add_rows(const Case& each, bool fits_small_buffers = true) {
    const auto check = [each](Backend& backend) {
      const Program program = program::compile(each.recorded);
      require_conformance(backend, program, steps_of_many_sizes);
      require_invariance(backend, program, {1, 3, 14, 1, 51});
    };
    add(each.name, check, fits_small_buffers);
  }

  // The whole takes the largest tiles of any device, and the chunks take each of the others.
  void add_every_tile(const Case& each, bool fits_small_buffers = true) {
    const auto check = [each](Backend& backend) {
      const Program program = program::compile(each.recorded);
      require_conformance(backend, program, [](Rig& rig) { return rig.step({{0, 19}}); });
      require_invariance(backend, program, {1, 3, 7, 19, 100}, capacity_with(CacheType::f16, 130));
    };
    add(each.name, check, fits_small_buffers);
  }

  void add_sequences(const Case& each, const std::string& suffix, CacheType cache,
                     bool fits_small_buffers) {
    const auto check = [each, cache](Backend& backend) {
      const Program program = program::compile(each.recorded);
      const bool is_recurrent = program.cache.is_recurrent();
      require_conformance(backend, program,
                          is_recurrent ? a_busy_server : a_server_that_reuses_pages, cache);
      require_invariance(backend, program,
                         is_recurrent ? std::vector{1, 5, 10, 16, 1, 40, 7}
                                      : std::vector{1, 120, 6, 1, 1, 100, 40, 1},
                         capacity_with(cache));
    };
    add(each.name + suffix, check, fits_small_buffers);
  }

 private:
  std::vector<GpuCheck> checks_;
  std::set<std::string> quick_ = {"layer norm of 172",
                                  "a fused block of 4 bits with adapters",
                                  "elementwise ops of 172",
                                  "soft caps of 8",
                                  "norm of heads of 6",
                                  "4-bit embeddings",
                                  "codings: some embeddings",
                                  "gathered matmul",
                                  "a tied table",
                                  "long rows of 4 bits",
                                  "clamped",
                                  "biased groups",
                                  "a fused block of 4 bits",
                                  "attention quantized for a matmul",
                                  "4 heads on 2 of size 12, window 140, f16",
                                  "normed heads, q8",
                                  "4 taps on 172",
                                  "delta rule on 6 heads of 10 by 20",
                                  "RWKV 5 on 2 heads of 8 by 8",
                                  "a late position",
                                  "copies in order",
                                  "a page after NaNs, f16",
                                  "images and clips",
                                  "a tower of 8 bits",
                                  "a NaN shows",
                                  "queued steps",
                                  "top-k"};
};

void add_attention_checks(CheckList& list) {
  std::vector<Case> cases = attention_cases();
  cases.push_back(attention_case("18 heads on 1", {18, 1, 8, 0.3F}));
  cases.push_back(attention_case("a head of 144", {1, 1, 144, 0.08F}));
  cases.push_back(normed_heads_case("normed heads", 24, false));
  cases.push_back(normed_heads_case("normed heads that are also values", 8, true));
  for (const auto& each :
       {std::pair{CacheType::f32, ", f32"}, {CacheType::f16, ", f16"}, {CacheType::q8, ", q8"}}) {
    const CacheType cache = each.first;
    for (const Case& layer : cases) {
      const auto groups = program::compile(layer.recorded).cache.groups;
      const int head_size =
          static_cast<int>(groups.size()) * std::max(groups[0].key_size, groups[0].value_size);
      list.add_sequences(layer, each.second, cache,
                         head_size <= (cache == CacheType::f32 ? 16 : 32));
    }
    list.add(std::string("a page after NaNs") + each.second,
             [cache](Backend& backend) { check_a_page_after_nans(backend, cache); });
  }
  for (const Case& encoder : encoder_cases()) {
    list.add(encoder.name, [encoder](Backend& backend) {
      require_conformance(backend, program::compile(encoder.recorded), whole_sequences);
    });
  }
  list.add("a long context", [](Backend& backend) { check_a_long_context(backend, 4352, 0); });
  list.add(
      "a long context with a head of 136",
      [](Backend& backend) { check_a_long_context(backend, 4352, 0, 136); }, false);
  list.add(
      "more heads than a tile takes",
      [](Backend& backend) {
        check_a_short_context(backend, {70, 1, 8, 0.3F});
      },
      false);
  list.add(
      "a head of 576",
      [](Backend& backend) {
        check_a_short_context(backend, {2, 1, 576, 0.04F});
      },
      false);
  list.add("a late position", [](Backend& backend) { check_a_long_context(backend, 131008, 200); });
  list.add("copies in order", check_copies_in_order);
}

void add_image_checks(CheckList& list) {
  const auto check_whole_images = [](Backend& backend) {
    const Program program = program::compile(whole_images_case().recorded);
    require_conformance(backend, program, a_server_that_reuses_pages);
    require_invariance(backend, program, {1, 39, 229, 1});
  };
  list.add(whole_images_case().name, check_whole_images, false);
  for (const program::WeightFormat& format : {program::kF32, program::kQ8}) {
    list.add(tower_case(format).name, [format](Backend& backend) {
      const Program split = program::split_passes(program::compile(tower_case(format).recorded));
      const Floats whole = run_in_passes(backend, split, 140);
      require_near(whole, run_in_passes(*make_reference_backend(), split, 140),
                   format.is_float() ? kHalfTolerance : kTf32AndIntegerTolerance);
      require_same_bits(run_in_passes(backend, split, 33), whole, "in steps");
    });
  }
}

// matmul_cases() has every format, but only in a lone matmul of a few rows.
void add_coding_checks(CheckList& list) {
  using program::Lattice;
  using program::SubScaleType;
  using program::WeightFormat;
  const auto coded = [](int bits, int group, const program::Codebook& levels) {
    return WeightFormat{bits, 256, group, true, false, false, {}, {}, levels};
  };
  const WeightFormat q2_k{2, 256, 16, true, true, false, SubScaleType::uint4};
  const WeightFormat q3_k = coded(3, 16, {-4, -3, -2, -1, 0, 1, 2, 3});
  const WeightFormat iq1_s = lattice_format(Lattice::iq1_s);
  const WeightFormat iq3_s = lattice_format(Lattice::iq3_s);
  WeightFormat mxfp4 = coded(4, 32, {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12});
  mxfp4.sub_scale_type = SubScaleType::e8m0;
  WeightFormat wide_with_nibbles = q2_k;
  wide_with_nibbles.bits = 4;

  list.add_every_tile(fused_block("codings: k-quants", 72, {q3_k, q3_k, q2_k, wide_with_nibbles}));
  list.add_every_tile(fused_block(
      "codings: codebooks", 72,
      {mxfp4, mxfp4, coded(2, 32, {-1, 0, 1, 2}), coded(3, 32, {-15, -9, -5, -2, 1, 4, 8, 14})}));
  list.add_every_tile(fused_block("codings: lattices", 72, {iq3_s, iq3_s, iq1_s, iq3_s}));
  for (const WeightFormat& format : {mxfp4, iq1_s}) {
    Case mixture = expert_cases().back();
    mixture.name = format.is_lattice() ? "codings: experts on a lattice" : "codings: FP4 experts";
    for (program::Weight& weight : std::span(mixture.recorded.weights).subspan(1)) {
      if (weight.role != program::Weight::Role::vector) weight.format = format;
    }
    list.add_rows(mixture);
  }

  // An embedding shows each weight, and costs a software driver only one small pipeline.
  const auto embed = [](Builder& model, ValueId /*x*/) {
    return model.embed_tokens({"table"}, 50, 300);
  };
  const auto add_embeddings = [&](const std::string& name, std::vector<WeightFormat> formats) {
    list.add(name, [embed, formats = std::move(formats)](Backend& backend) {
      for (const WeightFormat& format : formats) {
        const Program program = program::compile(case_of("", 8, format, embed).recorded);
        require_conformance(backend, program, [](Rig& rig) { return rig.step({{0, 50}}); });
      }
    });
  };
  add_embeddings("codings: some embeddings", {q2_k, q3_k, mxfp4, iq1_s, iq3_s});
  std::vector<WeightFormat> formats;
  for (const Case& each : matmul_cases()) formats.push_back(each.recorded.weights[0].format);
  add_embeddings("codings: embeddings in every format", formats);
}

void add_fusion_checks(CheckList& list) {
  using program::kF16;
  const program::WeightFormat four{4, 256, 32, true};
  const program::WeightFormat six{6, 256, 16, true};
  list.add_every_tile(fused_block("a fused block of 4 bits", 72, {four}));
  list.add_every_tile(fused_block("a fused block of halves", 72, {kF16}));
  list.add_every_tile(fused_block("a fused block of mixed formats", 72, {six, four, kF16, six}));
  list.add_every_tile(fused_block("a fused block with a float gate", 72, {kF16, four, four, four}));
  const auto attended = [](Builder& model, ValueId x) {
    return model.linear(model.attention(x, x, x, {7, 7, 20, 0.2F}), 8, {"w"});
  };
  list.add("attention quantized for a matmul", [attended](Backend& backend) {
    const Program program = program::compile(
        case_of("", 140, program::kQ8, attended, program::Output::Rows::every_token).recorded);
    require_conformance(
        backend, program,
        [](Rig& rig) {
          return rig.step({{0, 3}, {1, 2}});
        },
        CacheType::f32);
  });
  // Its rows have more than eight K splits, of two rounds each.
  list.add_every_tile(fused_block("a fused block of long rows", 2150, {{5, 256, 32, true, true}}),
                      false);
}

// Sequence 2 has no adapter, and must get the bits of a program that has none.
void add_adapter_checks(CheckList& list) {
  const program::WeightFormat four{4, 256, 32, true};
  for (const Case& plain :
       {fused_block("a fused block of 4 bits", 72, {four}),
        fused_block("an unpaired gate", 72, {program::kF16, four, four, four})}) {
    const Case each = with_updates(plain);
    list.add(each.name, [plain, each](Backend& backend) {
      const Program program = program::compile(each.recorded);
      require_conformance(backend, program, steps_of_many_adapters);
      require_invariance(backend, program, {1, 3, 14});
      const auto base_rows = [&](const Program& run) {
        Rig rig(backend, run, RandomWeights(), capacity_with(CacheType::f16));
        const Floats all = rig.step({{2, 3}, {0, 1}});
        return Floats(all.begin(), all.begin() + std::ssize(all) / 4 * 3);
      };
      require_same_bits(base_rows(program), base_rows(program::compile(plain.recorded)),
                        "beside an adapter");
    });
  }
  for (const Case& each : low_rank_cases()) {
    list.add(each.name, [each](Backend& backend) {
      require_conformance(backend, program::compile(each.recorded), steps_of_many_adapters);
    });
  }
}

// Real models have sizes at which threads take several elements each, or other variants run.
void add_full_size_checks(CheckList& list) {
  const auto matmul = [](Builder& model, ValueId x) { return model.linear(x, 8, {"w"}); };
  const auto normed = [&](Builder& model, ValueId x) {
    return matmul(model, model.rms_norm(x, {"gain"}, 1e-5F));
  };
  list.add_rows(case_of("full size: rows of 14,336", 14336, {4, 256, 32, true}, normed), false);

  const auto mixture = [](Builder& model, ValueId x) {
    std::vector<Builder::ExpertTensors> experts;
    for (int expert = 0; expert < 160; ++expert) {
      const auto named = [&](const char* part) {
        return Builder::ProjectionTensors{{part + std::to_string(expert)}};
      };
      experts.push_back({named("gate"), named("up"), named("down")});
    }
    return model.experts(
        x, model.linear(x, 160, {"router"}), 8, experts,
        {6, program::Experts::RoutingWeights::softmax_of_all, program::Activation::silu});
  };
  list.add_rows(case_of("full size: 6 of 160", 8, program::kF32, mixture), false);

  list.add_sequences(attention_case("full size: 4 heads on 1 of 128", {4, 1, 128, 0.09F}), "",
                     CacheType::f16, false);
  list.add_sequences(attention_case("full size: 4 heads on 1 of 128", {4, 1, 128, 0.09F}), ", q8",
                     CacheType::q8, false);
  for (const int key_size : {128, 256}) {
    const auto recall = [&](Builder& model, ValueId x) {
      const auto part = [&](const char* name, int width) { return model.linear(x, width, {name}); };
      const ValueId query = part("query", key_size);
      const ValueId key = part("key", key_size);
      const ValueId dt = part("interval", 1);
      return model.delta_rule(query, key, x, dt, part("beta", 1), {"rates"}, {1, 1, key_size, 8});
    };
    const std::string name = "full size: a delta rule with keys of " + std::to_string(key_size);
    list.add_sequences(case_of(name, 8, program::kF32, recall), "", CacheType::f16, false);
  }
}

}  // namespace
}  // namespace gpu_check

std::vector<GpuCheck> gpu_checks() {
  using namespace gpu_check;
  CheckList list;
  for (const auto& cases : {row_cases(), matmul_cases(), large_cases(), expert_cases()}) {
    for (const Case& each : cases) list.add_rows(each);
  }
  add_coding_checks(list);
  add_fusion_checks(list);
  add_adapter_checks(list);
  add_attention_checks(list);
  add_image_checks(list);
  for (const Case& each : recurrent_cases()) {
    const bool has_large_states = each.name.ends_with("by 144") || each.name.starts_with("16 taps");
    list.add_sequences(each, "", CacheType::f16, !has_large_states);
  }
  add_full_size_checks(list);
  list.add("a NaN shows", check_that_a_nan_shows);
  list.add("top-k", check_top_k);
  list.add("queued steps", check_queued_steps);
  list.add(
      "the self-check",
      [](Backend& backend) {
        if (const auto fault = find_gpu_fault(backend)) fail("it gives {}", *fault);
      },
      false);
  return list.take();
}

}  // namespace plait::backend
