#include "engine/tools/speed.h"

#include <algorithm>
#include <functional>
#include <random>
#include <set>

#include "base/error.h"
#include "engine/core.h"
#include "engine/options.h"
#include "engine/ranks/ranks.h"
#include "program/row_work.h"

namespace plait::engine {
namespace {

constexpr int kTimedSteps = 16;

// The sizes of one measured request.
struct Load {
  int prompt_tokens;
  int decode_tokens;
  int n;
};

void check(const SpeedSettings& settings) {
  const auto check_range = [](std::string_view what, int value, int min, int max) {
    if (value < min || value > max)
      fail<UsageError>("The {} must be from {} to {}, not {}.", what, min, max, value);
  };
  check_range("number of prompt tokens", settings.prompt_tokens, 1, 1 << 24);
  check_range("number of tokens to decode", settings.decode_tokens, settings.depths.empty() ? 0 : 1,
              1 << 16);
  check_range("number of samples", settings.n, 1, 1024);
  check_range("number of repeats", settings.repeats, 1, 1000);
  for (const int depth : settings.depths) check_range("depth", depth, 1, 1 << 24);
  for (const int tokens : settings.step_tokens)
    check_range("number of tokens in a step", tokens, 1, 1024);
}

Load main_load(const SpeedSettings& settings, int prompt_tokens) {
  return {prompt_tokens, settings.decode_tokens, settings.n};
}

Load step_load(int tokens) { return {1, kTimedSteps, tokens}; }

EngineConfig with_room_for(const SpeedSettings& settings, EngineConfig config) {
  std::vector<Load> loads = {main_load(settings, settings.prompt_tokens)};
  for (const int depth : settings.depths) loads.push_back(main_load(settings, depth));
  for (const int tokens : settings.step_tokens) loads.push_back(step_load(tokens));
  int samples = 0;
  int pool_tokens = 0;
  for (const Load& load : loads) {
    // Each sample has its own copy of the prompt's last page.
    const int per_sample = round_up(load.decode_tokens + 1, kPageTokens) + kPageTokens;
    samples = std::max(samples, load.n);
    pool_tokens = std::max(pool_tokens, load.prompt_tokens + load.n * per_sample);
  }
  if (!config.max_num_sequence) config.max_num_sequence = samples;
  if (!config.max_total_sequence_length) config.max_total_sequence_length = pool_tokens;
  return config;
}

// The bytes and operations that a stage's matmuls need. A step reads at least one token's experts.
struct Demand {
  double step_bytes = 0;
  double row_integer_ops = 0;
};

Demand demand_of(const program::Program& program, const program::Stage& stage) {
  Demand demand;
  for (const program::WeightId id : program::matrices_for_a_row(stage)) {
    const program::Weight& weight = program[id];
    demand.step_bytes += static_cast<double>(weight.bytes());
    if (!weight.format.is_float()) demand.row_integer_ops += 2.0 * weight.rows * weight.columns;
  }
  return demand;
}

// Equal salts give prompts that begin alike, and that may share the cache.
Request make_request(const Load& load, int salt, int usable_ids) {
  std::mt19937 random(salt);
  // Random weights make all tokens likely, and sampling from them all would be unusually slow.
  Request request{.prompt = std::vector<TokenId>(load.prompt_tokens),
                  .config = {.n = load.n,
                             .max_tokens = load.decode_tokens + 1,
                             .top_k = 40,
                             .seed = salt,
                             .ignore_eos = true,
                             .cache_salt = std::to_string(salt)}};
  for (TokenId& token : request.prompt) token = static_cast<TokenId>(random() % usable_ids);
  return request;
}

// What happened while one request ran.
struct Tally {
  Usage usage;
  int prefill_steps = 0;
  int decode_steps = 0;
  double decoded_tokens = 0;
  double decode_seconds = 0;
  double pages_read = 0;  // Only decode steps count.
  int peak_kv_pages = 0;
};

Tally run_request(Core& core, const Load& load, int salt) {
  core.add_request(make_request(load, salt, core.processor().usable_ids()));
  Tally tally;
  std::optional<Clock::time_point> first_token;
  std::int64_t generated_by_then = 0;
  while (core.has_work()) {
    ++(first_token ? tally.decode_steps : tally.prefill_steps);
    if (first_token) tally.pages_read += core.stats().kv_pages_in_use;
    for (const RequestOutput& output : core.step()) {
      if (!output.error.empty()) throw Error(output.error);
      if (output.finished) tally.usage = output.usage;
      if (first_token) continue;
      first_token = Clock::now();
      generated_by_then = core.stats().generated_tokens;
    }
    tally.peak_kv_pages = std::max(tally.peak_kv_pages, core.stats().kv_pages_in_use);
  }
  tally.decode_seconds = std::chrono::duration<double>(Clock::now() - first_token.value()).count();
  tally.decoded_tokens = static_cast<double>(core.stats().generated_tokens - generated_by_then);
  return tally;
}

SpeedRun speed_of(const Tally& tally, const Core& core) {
  const Demand body = demand_of(core.program(), core.program().body);
  const Demand output = demand_of(core.program(), core.program().output_stage);
  const auto throughput = [](double tokens, double bytes, double ops, double seconds) {
    return tokens > 0 ? Throughput{tokens / seconds, bytes / seconds, ops / seconds} : Throughput{};
  };
  const double prefilled = tally.usage.prompt_tokens - tally.usage.cached_tokens;
  const double page_bytes =
      static_cast<double>(core.memory_plan().find(ModelRole::generator)->kv_cache_bytes) /
      core.stats().kv_pages;
  return {
      .prefill = throughput(prefilled, tally.prefill_steps * body.step_bytes + output.step_bytes,
                            prefilled * body.row_integer_ops + output.row_integer_ops,
                            tally.usage.first_token_seconds),
      .decode = throughput(tally.decoded_tokens,
                           tally.decode_steps * (body.step_bytes + output.step_bytes) +
                               tally.pages_read * page_bytes,
                           tally.decoded_tokens * (body.row_integer_ops + output.row_integer_ops),
                           tally.decode_seconds),
      .first_token_seconds = tally.usage.first_token_seconds,
      .peak_kv_pages = tally.peak_kv_pages};
}

SpeedRun median_of(std::vector<SpeedRun> runs) {
  const auto median = [&](auto field) {
    std::ranges::sort(runs, {}, field);
    const auto value = [&](size_t index) { return std::invoke(field, runs[index]); };
    return (value((runs.size() - 1) / 2) + value(runs.size() / 2)) / 2;
  };
  const auto median_throughput = [&](Throughput SpeedRun::*throughput) {
    const auto of = [&](double Throughput::*rate) {
      return median([=](const SpeedRun& run) { return run.*throughput.*rate; });
    };
    return Throughput{of(&Throughput::tokens_per_second), of(&Throughput::read_bytes_per_second),
                      of(&Throughput::integer_ops_per_second)};
  };
  return {median_throughput(&SpeedRun::prefill), median_throughput(&SpeedRun::decode),
          median(&SpeedRun::first_token_seconds), median(&SpeedRun::repeated_first_token_seconds),
          median(&SpeedRun::peak_kv_pages)};
}

// Every request has the same salt, so it finds the one before it in the prefix cache.
std::vector<DepthSpeed> measure_depths(Core& core, const SpeedSettings& settings, int salt) {
  std::vector<DepthSpeed> speeds;
  for (const int depth : std::set(settings.depths.begin(), settings.depths.end())) {
    std::vector<SpeedRun> runs(settings.repeats);
    for (SpeedRun& run : runs)
      run = speed_of(run_request(core, main_load(settings, depth), salt), core);
    speeds.push_back({depth, runs[0].prefill, median_of(runs).decode});
  }
  return speeds;
}

// The sizes take turns, so that a slow spell of the machine hits them alike.
std::vector<StepSpeed> measure_steps(Core& core, const SpeedSettings& settings, int salt) {
  std::map<int, std::vector<SpeedRun>> runs;
  for (const int tokens : settings.step_tokens) runs[tokens] = {};
  for (int repeat = 0; repeat < settings.repeats; ++repeat) {
    for (auto& [tokens, of_size] : runs) {
      const Tally tally = run_request(core, step_load(tokens), ++salt);
      if (tally.decode_steps > kTimedSteps) {
        fail<UsageError>(
            "The engine options leave no room for a step of {} tokens. Leave out "
            "--max-num-sequence and --max-total-sequence-length, or raise --prefill-chunk-size.",
            tokens);
      }
      of_size.push_back(speed_of(tally, core));
    }
  }
  std::vector<StepSpeed> speeds;
  for (const auto& [tokens, of_size] : runs) speeds.push_back({tokens, median_of(of_size).decode});
  return speeds;
}

}  // namespace

SpeedResult measure_speed(const EngineConfig& config, const SpeedSettings& settings) {
  check(settings);
  check_config(config);
  EngineConfig chosen = with_room_for(settings, config);
  chosen.text_only |= config.mmproj.empty();  // No prompt has an image.
  // Answers to made-up prompts tend to loop, so drafts that nobody asked for would inflate the
  // speed.
  if (!config.speculative_mode && drafts_by_ngram(config) && config.spec_draft_length == 0) {
    chosen.speculative_mode = SpeculativeMode::disable;
  }
  if (!settings.step_tokens.empty() && chosen.speculative_mode != SpeculativeMode::disable) {
    fail<UsageError>("Drafts would change the size of the steps. Use --step-tokens without them.");
  }
  Core core(chosen);
  core.check_generates();
  const MemoryPlan& plan = core.memory_plan();
  SpeedResult result{core.device().backend().description(),
                     plan.find(ModelRole::generator)->quantization};
  if (plan.places.size() == 2 && plan.places[1].rank == 0 && plan.places[0].layers > 0) {
    result.device += fmt::format(", with {} of {} layers on the CPU", plan.places[0].layers,
                                 plan.places[0].layers + plan.places[1].layers);
  }

  int salt = 0;
  run_request(
      core, {std::min(settings.prompt_tokens, 32), std::min(settings.decode_tokens, 2), settings.n},
      salt);
  while (++salt <= settings.repeats) {
    const Tally tally = run_request(core, main_load(settings, settings.prompt_tokens), salt);
    SpeedRun& run = result.runs.emplace_back(speed_of(tally, core));
    run.repeated_first_token_seconds =
        run_request(core, {settings.prompt_tokens, 0, 1}, salt).usage.first_token_seconds;
  }
  result.median = median_of(result.runs);
  result.depths = measure_depths(core, settings, salt);
  result.steps = measure_steps(core, settings, salt);
  return result;
}

backend::Roofline measure_roofline(const EngineConfig& config) {
  Device device(config, BackendFactory(), leader_local_rank(config));
  const Budget budget = lead_ranks(config, {}, device);
  // The other half is for what the process holds already.
  return device.backend().measure_roofline(budget.bytes / 2);
}

}  // namespace plait::engine
