#include "api/openai/queued_memory.h"

#include <algorithm>

#include "api/task_memory.h"
#include "base/units.h"

namespace plait::api::openai {
namespace {

constexpr std::uint64_t kLogprobJsonBytes = 48;
// The engine fails a best_of whose samples pass 64 MiB, and their vectors may have as much to
// spare.
constexpr std::uint64_t kMaxBestOfMemory = 128 * kMiB;

// Values out of range are left for the engine, whose messages name them.
std::uint64_t count_within(std::int64_t count, std::int64_t max) {
  return count >= 0 && count <= max ? count : 0;
}

std::uint64_t logprobs_bytes(int alternatives) {
  constexpr std::uint64_t kAllocationOverhead = 16;
  return sizeof(Logprobs) + kAllocationOverhead +
         count_within(alternatives, 20) * sizeof(TokenLogprob);
}

// An echo comes all at once, in a prompt's first output, so it cannot be counted as it grows.
std::uint64_t echo_bytes(const CompletionRequest& request, const Prompt& prompt) {
  std::uint64_t bytes = prompt.text.size();
  if (const std::optional<int> alternatives = request.config.prompt_logprobs) {
    bytes += prompt.tokens.size() * (1 + count_within(*alternatives, 20)) * kLogprobJsonBytes;
  }
  return 2 * bytes * count_within(request.config.n, kMaxSamples);
}

// The samples of a best_of stay in the engine until all have ended, and then also come at once.
std::uint64_t best_of_bytes(const GenerationConfig& config, int context_tokens) {
  if (config.best_of <= config.n) return 0;
  const int ceiling = config.max_tokens.value_or(-1);
  const std::uint64_t tokens = ceiling < 0 ? context_tokens : std::min(ceiling, context_tokens);
  constexpr std::uint64_t kTokenAndTextBytes = 16;
  std::uint64_t kept = kTokenAndTextBytes;
  std::uint64_t written = kTokenAndTextBytes;
  if (config.logprobs) {
    kept += logprobs_bytes(*config.logprobs);
    written += (1 + count_within(*config.logprobs, 20)) * kLogprobJsonBytes;
  }
  const std::uint64_t samples = count_within(*config.best_of, kMaxSamples);
  return std::min(2 * samples * tokens * kept, kMaxBestOfMemory) +
         3 * count_within(config.n, kMaxSamples) * tokens * written;
}

}  // namespace

size_t queued_bytes_of(const CompletionRequest& request, int context_tokens) {
  const GenerationConfig& config = request.config;
  std::uint64_t bytes =
      queued_settings_bytes(config, request.prompts.size(),
                            count_within(config.best_of.value_or(config.n), kMaxSamples)) +
      request.prompts.size() * best_of_bytes(config, context_tokens) +
      queued_image_bytes(request.images);
  std::uint64_t largest_echo = 0;
  for (const Prompt& prompt : request.prompts) {
    // The job and the scheduler each have the tokens, and an echo keeps them a third time.
    bytes += (request.echo ? 3 : 2) * prompt.tokens.size() * sizeof(TokenId);
    if (!request.echo) continue;
    bytes += prompt.text.size();
    if (config.prompt_logprobs) {
      bytes += 3 * prompt.tokens.size() * logprobs_bytes(*config.prompt_logprobs);
    }
    largest_echo = std::max(largest_echo, echo_bytes(request, prompt));
  }
  return saturated(bytes + largest_echo);
}

}  // namespace plait::api::openai
