#include "engine/loop/request_checks.h"

#include <climits>
#include <cmath>

#include "base/error.h"
#include "base/units.h"
#include "base/utf8.h"
#include "kv/state_cache.h"

namespace plait::engine {
namespace {

constexpr int kMaxSamples = 1024;
constexpr int kMaxMarkers = 64;
constexpr int kMaxTopLogprobs = 20;
constexpr std::int64_t kMaxStopBytes = 64 * kKiB;

template <class Number>
void check_range(const char* field, std::type_identity_t<std::optional<Number>> value, Number min,
                 Number max) {
  if (value && !(*value >= min && *value <= max)) {
    reject(field, "{} must be from {} to {}, not {}.", field, min, max, *value);
  }
}

void check_counts(const GenerationConfig& config) {
  check_range("n", config.n, 1, kMaxSamples);
  if (config.best_of && *config.best_of < config.n) {
    reject("best_of", "best_of must be at least n, which is {}, not {}.", config.n,
           *config.best_of);
  }
  check_range("best_of", config.best_of, 1, kMaxSamples);
  if (config.max_tokens && *config.max_tokens < -1) {
    reject("max_tokens", "max_tokens must be 0 or more, or -1 for no limit, not {}.",
           *config.max_tokens);
  }
  check_range("min_tokens", config.min_tokens, 0,
              config.max_tokens >= 0 ? *config.max_tokens : INT_MAX);
  check_range("thinking_token_budget", config.thinking_token_budget, -1, INT_MAX);
  check_range("logprobs", config.logprobs, 0, kMaxTopLogprobs);
  check_range("prompt_logprobs", config.prompt_logprobs, 0, kMaxTopLogprobs);
  if (std::ssize(config.cache_salt) > kMaxSaltBytes) {
    reject("cache_salt", "cache_salt has {} bytes, and may have at most {}.",
           config.cache_salt.size(), kMaxSaltBytes);
  }
}

void check_sampling(const GenerationConfig& config) {
  check_range("temperature", config.temperature, 0.0F, 2.0F);
  check_range("top_p", config.top_p, 0.0F, 1.0F);
  check_range("min_p", config.min_p, 0.0F, 1.0F);
  check_range("presence_penalty", config.presence_penalty, -2.0F, 2.0F);
  check_range("frequency_penalty", config.frequency_penalty, -2.0F, 2.0F);
  if (config.top_k && *config.top_k < -1) {
    reject("top_k", "top_k must be positive, or 0 or -1 for no limit, not {}.", *config.top_k);
  }
  if (const auto penalty = config.repetition_penalty;
      penalty && !(*penalty > 0 && std::isfinite(*penalty))) {
    reject("repetition_penalty", "repetition_penalty must be a finite number above 0, not {}.",
           *penalty);
  }
  for (const auto& [id, bias] : config.logit_bias) check_range("logit_bias", bias, -100.0F, 100.0F);
}

void check_stops(const GenerationConfig& config) {
  std::int64_t bytes = 0;
  for (const std::string& stop : config.stop) {
    if (!utf8::is_valid(stop)) reject("stop", "stop has a string that is not valid UTF-8.");
    bytes += std::ssize(stop);
  }
  if (std::ssize(config.markers) > kMaxMarkers) {
    reject("markers", "markers lists {} tokens, and may list at most {}.", config.markers.size(),
           kMaxMarkers);
  }
  if (bytes > kMaxStopBytes) {
    reject("stop", "The stop strings have {} bytes together, and may have at most {}.", bytes,
           kMaxStopBytes);
  }
}

std::string share_of_images(const Request& request) {
  std::int64_t tokens = 0;
  for (const ImageSpan& span : request.images) tokens += span.length;
  if (tokens == 0) return "";
  return fmt::format(" Its images take {} tokens: send fewer, or lower --max-image-tokens.",
                     tokens);
}

void check_length(const Request& request, const MemoryPlan& plan, int context_tokens) {
  const std::int64_t prompt = std::ssize(request.prompt);
  if (prompt == 0) reject("prompt", "The prompt is empty. It needs at least one token.");
  // max_tokens is only a ceiling, so room for one token will do.
  const std::int64_t needed = prompt + (request.config.max_tokens == 0 ? 0 : 1);
  const int longest = plan.max_single_sequence_length;
  if (needed <= longest) return;

  const std::string sum =
      fmt::format("{} prompt tokens and an answer need at least {}", prompt, needed);
  if (needed > context_tokens && longest == context_tokens) {
    reject_as_too_long("prompt", longest, "but {}. Shorten the prompt.{}", sum,
                       share_of_images(request));
  }
  reject_as_too_long(
      "prompt", longest,
      "which is all that the KV cache ({}, {} tokens) allows. This request can never fit: "
      "{}. Shorten the prompt{}.{}",
      format_bytes(plan.kv_cache_bytes), plan.kv_cache_tokens, sum,
      needed > context_tokens ? ""
                              : fmt::format(", or start with --max-total-sequence-length {}",
                                            round_up(needed, kPageTokens)),
      share_of_images(request));
}

}  // namespace

void check_ranges(const GenerationConfig& config) {
  check_counts(config);
  check_sampling(config);
  check_stops(config);
}

void check_request(const Request& request, const TextProcessor& processor, const MemoryPlan& plan,
                   int context_tokens) {
  check_ranges(request.config);
  for (const auto& [id, bias] : request.config.logit_bias)
    processor.check_ids({&id, 1}, "logit_bias");
  processor.check_ids(request.config.stop_token_ids, "stop_token_ids");
  if (request.cache_breakpoints.size() > kv::kMaxBreakpoints) {
    reject("cache_breakpoints", "cache_breakpoints lists {} lengths, and may list at most {}.",
           request.cache_breakpoints.size(), kv::kMaxBreakpoints);
  }
  check_length(request, plan, context_tokens);
  processor.check_ids(request.prompt, "prompt");
}

}  // namespace plait::engine
