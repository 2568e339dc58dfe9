#include "engine/speed.h"

#include <algorithm>
#include <random>

#include "base/error.h"
#include "engine/core.h"
#include "engine/options.h"

namespace plait::engine {
namespace {

void check(const SpeedSettings& settings) {
  const auto check_range = [](std::string_view what, int value, int least, int most) {
    if (value < least || value > most)
      fail<UsageError>("The {} must be from {} to {}, not {}.", what, least, most, value);
  };
  check_range("number of prompt tokens", settings.prompt_tokens, 1, 1 << 24);
  check_range("number of tokens to decode", settings.decode_tokens, 0, 1 << 16);
  check_range("number of samples", settings.n, 1, 1024);
  check_range("number of repeats", settings.repeats, 1, 1000);
}

EngineConfig with_room_for(const SpeedSettings& settings, EngineConfig config) {
  if (!config.max_num_sequence) config.max_num_sequence = settings.n;
  if (!config.max_total_sequence_length) {
    // Each sample has its own copy of the prompt's last page.
    const int per_sample = round_up(settings.decode_tokens + 1, kPageTokens) + kPageTokens;
    config.max_total_sequence_length = settings.prompt_tokens + settings.n * per_sample;
  }
  return config;
}

// `salt` also seeds the prompt, so equal salts mean a repeated request.
SpeedRun time_request(Core& core, const SpeedSettings& settings, int salt) {
  std::mt19937 random(salt);
  Request request{.prompt = std::vector<TokenId>(settings.prompt_tokens),
                  .config = {.n = settings.n,
                             .max_tokens = settings.decode_tokens + 1,
                             .seed = salt,
                             .ignore_eos = true,
                             .cache_salt = std::to_string(salt)}};
  for (TokenId& token : request.prompt)
    token = static_cast<TokenId>(random() % core.language().usable_ids());
  core.add_request(std::move(request));

  SpeedRun run;
  std::optional<Clock::time_point> first_token;
  std::int64_t generated_by_then = 0;
  while (core.has_work()) {
    for (const RequestOutput& output : core.step()) {
      if (!output.error.empty()) throw Error(output.error);
      if (output.finished) run.first_token_seconds = output.usage.first_token_seconds;
      if (first_token) continue;
      first_token = Clock::now();
      generated_by_then = core.stats().generated_tokens;
    }
    run.peak_kv_pages = std::max(run.peak_kv_pages, core.stats().kv_pages_in_use);
  }
  const std::chrono::duration<double> decoding = Clock::now() - first_token.value();
  const std::int64_t decoded = core.stats().generated_tokens - generated_by_then;
  run.prefill_tokens_per_second = settings.prompt_tokens / run.first_token_seconds;
  if (settings.decode_tokens > 0) run.decode_tokens_per_second = decoded / decoding.count();
  return run;
}

template <class Value>
Value median(std::vector<SpeedRun> runs, Value SpeedRun::*field) {
  std::ranges::sort(runs, {}, field);
  return (runs[(runs.size() - 1) / 2].*field + runs[runs.size() / 2].*field) / 2;
}

}  // namespace

SpeedResult measure_speed(const EngineConfig& config, const SpeedSettings& settings) {
  check(settings);
  check_config(config);
  EngineConfig chosen = with_room_for(settings, config);
  // Answers to made-up prompts tend to loop, so drafts that nobody asked for would flatter.
  if (!config.speculative_mode && drafts_by_ngram(config) && config.spec_draft_length == 0) {
    chosen.speculative_mode = SpeculativeMode::disable;
  }
  Core core(chosen);
  SpeedResult result{core.device().backend().description(),
                     core.memory_plan().models[0].quantization};

  time_request(
      core, {std::min(settings.prompt_tokens, 32), std::min(settings.decode_tokens, 2), settings.n},
      0);
  for (int salt = 1; salt <= settings.repeats; ++salt) {
    SpeedRun& run = result.runs.emplace_back(time_request(core, settings, salt));
    run.repeated_first_token_seconds =
        time_request(core, {settings.prompt_tokens, 0, 1}, salt).first_token_seconds;
  }
  result.median = {median(result.runs, &SpeedRun::prefill_tokens_per_second),
                   median(result.runs, &SpeedRun::decode_tokens_per_second),
                   median(result.runs, &SpeedRun::first_token_seconds),
                   median(result.runs, &SpeedRun::repeated_first_token_seconds),
                   median(result.runs, &SpeedRun::peak_kv_pages)};
  return result;
}

}  // namespace plait::engine
