#include "api/task_memory.h"

#include "base/units.h"
#include "chat/tools.h"

namespace plait::api {
namespace {

constexpr size_t kTaskBytes = kKiB;
constexpr size_t kPromptBytes = kKiB;  // The job, its place in the scheduler, and their indexes.
constexpr size_t kSampleBytes = kKiB;  // The decoder, stop matcher and parser of one choice.
constexpr size_t kInputBytes = 512;
constexpr size_t kAutomatonBytesPerStopByte = 24;
// The request, the compiler's queue and the key of its cache each hold a constraint's source.
constexpr size_t kConstraintCopies = 4;

// The engine has a copy of the settings for each prompt.
size_t settings_bytes(const GenerationConfig& config) {
  size_t bytes = config.logit_bias.size() * (sizeof(TokenId) + sizeof(float)) +
                 config.stop_token_ids.size() * sizeof(TokenId) + 2 * config.cache_salt.size();
  for (const std::string& stop : config.stop) bytes += stop.size() * kAutomatonBytesPerStopByte;
  return bytes;
}

// The task keeps the settings once more, as they were given.
size_t given_settings_bytes(const GenerationConfig& config) {
  constexpr size_t kMapNodeBytes = 48;
  size_t bytes = config.logit_bias.size() * kMapNodeBytes +
                 config.stop_token_ids.size() * sizeof(TokenId) +
                 config.stop.size() * sizeof(std::string);
  if (config.constraint) bytes += kConstraintCopies * chat::constraint_bytes(*config.constraint);
  return bytes;
}

}  // namespace

size_t queued_settings_bytes(const GenerationConfig& config, size_t prompts, size_t samples) {
  const std::uint64_t each = kPromptBytes + settings_bytes(config) + samples * kSampleBytes;
  return saturated(kTaskBytes + given_settings_bytes(config) + prompts * each);
}

size_t queued_image_bytes(const std::vector<ImageSpan>& images) {
  size_t bytes = 0;
  for (const ImageSpan& span : images) bytes += kPromptBytes + span.image.bytes().size();
  return bytes;
}

size_t queued_input_bytes(const std::vector<EmbeddingRequest>& requests) {
  size_t bytes = kTaskBytes;
  for (const EmbeddingRequest& request : requests) {
    bytes += kInputBytes + request.input.capacity() * sizeof(TokenId);
  }
  return bytes;
}

}  // namespace plait::api
