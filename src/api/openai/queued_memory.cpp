#include "api/openai/queued_memory.h"

#include <algorithm>

#include "base/units.h"

namespace plait::api::openai {
namespace {

constexpr size_t kTaskBytes = kKiB;
constexpr size_t kPromptBytes = kKiB;  // The job, its place in the scheduler, and their indexes.
constexpr size_t kSampleBytes = kKiB;  // The decoder, stop matcher and parser of one choice.
constexpr size_t kInputBytes = 512;
constexpr size_t kAutomatonBytesPerStopByte = 24;
// The request, the compiler's queue and the key of its cache each hold a constraint's source.
constexpr size_t kConstraintCopies = 4;
constexpr size_t kLogprobJsonBytes = 48;
// The engine fails a best_of whose samples pass 64 MiB, and their vectors may have as much to
// spare.
constexpr size_t kMaxBestOfMemory = 128 * kMiB;

// Values out of range are left for the engine, whose messages name them.
size_t count_within(std::int64_t count, std::int64_t max) {
  return count >= 0 && count <= max ? count : 0;
}

// The engine has a copy of the settings for each prompt.
size_t settings_bytes(const GenerationConfig& config) {
  size_t bytes = config.logit_bias.size() * (sizeof(TokenId) + sizeof(float)) +
                 config.stop_token_ids.size() * sizeof(TokenId) + 2 * config.cache_salt.size();
  for (const std::string& stop : config.stop) bytes += stop.size() * kAutomatonBytesPerStopByte;
  return bytes;
}

// The task keeps the settings once more, as they were given.
size_t given_settings_bytes(const CompletionRequest& request) {
  constexpr size_t kMapNodeBytes = 48;
  const GenerationConfig& config = request.config;
  size_t bytes = config.logit_bias.size() * kMapNodeBytes +
                 config.stop_token_ids.size() * sizeof(TokenId) +
                 config.stop.size() * sizeof(std::string);
  if (config.constraint) bytes += kConstraintCopies * chat::constraint_bytes(*config.constraint);
  return bytes;
}

size_t logprobs_bytes(int alternatives) {
  constexpr size_t kAllocationOverhead = 16;
  return sizeof(Logprobs) + kAllocationOverhead +
         count_within(alternatives, 20) * sizeof(TokenLogprob);
}

// An echo comes all at once, in a prompt's first output, so it cannot be counted as it grows.
size_t echo_bytes(const CompletionRequest& request, const Prompt& prompt) {
  size_t bytes = prompt.text.size();
  if (const std::optional<int> alternatives = request.config.prompt_logprobs) {
    bytes += prompt.tokens.size() * (1 + count_within(*alternatives, 20)) * kLogprobJsonBytes;
  }
  return 2 * bytes * count_within(request.config.n, kMaxSamples);
}

// The samples of a best_of stay in the engine until all have ended, and then also come at once.
size_t best_of_bytes(const GenerationConfig& config, int context_tokens) {
  if (config.best_of <= config.n) return 0;
  const size_t tokens = count_within(config.max_tokens.value_or(context_tokens), context_tokens);
  constexpr size_t kTokenAndTextBytes = 16;
  size_t kept = kTokenAndTextBytes;
  size_t written = kTokenAndTextBytes;
  if (config.logprobs) {
    kept += logprobs_bytes(*config.logprobs);
    written += (1 + count_within(*config.logprobs, 20)) * kLogprobJsonBytes;
  }
  const size_t samples = count_within(*config.best_of, kMaxSamples);
  return std::min(2 * samples * tokens * kept, kMaxBestOfMemory) +
         3 * count_within(config.n, kMaxSamples) * tokens * written;
}

}  // namespace

size_t queued_bytes_of(const CompletionRequest& request, int context_tokens) {
  const GenerationConfig& config = request.config;
  const size_t each_prompt =
      kPromptBytes + settings_bytes(config) + best_of_bytes(config, context_tokens) +
      count_within(config.best_of.value_or(config.n), kMaxSamples) * kSampleBytes;
  size_t bytes = kTaskBytes + given_settings_bytes(request) + request.prompts.size() * each_prompt;
  size_t largest_echo = 0;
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
  return bytes + largest_echo;
}

size_t queued_bytes_of(const EmbeddingsRequest& request) {
  size_t bytes = kTaskBytes;
  for (const auto& input : request.inputs)
    bytes += kInputBytes + input.capacity() * sizeof(TokenId);
  return bytes;
}

}  // namespace plait::api::openai
