// A loaded model that serves many requests at once, one step at a time.
#pragma once
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plait/chat.h"
#include "plait/config.h"
#include "plait/error.h"
#include "plait/export.h"
#include "plait/memory_plan.h"
#include "plait/request.h"

namespace plait {

namespace engine {
class Core;
}  // namespace engine

struct EngineStats {
  int requests_running = 0;
  int requests_waiting = 0;
  int kv_pages = 0;
  int kv_pages_in_use = 0;  // Pages that are only cached do not count.

  // Totals since the start. A token that is recomputed after a preemption counts once.
  std::int64_t preemptions = 0;
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_prompt_tokens = 0;  // prompt_tokens includes these.
  std::int64_t generated_tokens = 0;
  std::int64_t draft_tokens = 0;
  std::int64_t draft_tokens_accepted = 0;
  std::int64_t prompt_images = 0;
  std::int64_t encoded_images = 0;  // The vision tower ran on these. Caches served the others.
  double encoding_seconds = 0;      // The time that it took.
};

// One thread at a time may call step(). Any thread may call the rest, at any time, and none of
// them waits for a step. The engines of a process share its threads and devices, and each is
// planned in the memory that the earlier ones leave. plait/runtime.h lets models take turns.
class PLAIT_API Engine {
 public:
  // Downloads the model if need be, plans memory and loads it. Throws UsageError or Error.
  explicit Engine(const EngineConfig& config);
  Engine(Engine&& other) noexcept;
  Engine& operator=(Engine&& other) noexcept;
  ~Engine();

  // These two check the request at once, throwing RequestError, and queue it for the next step.
  // Clients take turns, so requests of different clients may start out of order.
  void add_request(Request request);
  void add_embedding_request(EmbeddingRequest request);

  // The next step frees the request's work. Only a step already under way can still give output
  // for it. Unknown and finished ids are ignored.
  void abort_request(RequestId id);

  // Runs the model once, and gives at most one output for each request. There may be none. If all
  // requests wait for their constraints or their images, it waits too, for up to 20 ms.
  std::vector<RequestOutput> step();
  // Whether step() has anything to do, which includes saving prefixes to disk.
  bool has_work() const;

  // Empty until a step meets an EngineFailure. That step ends every request with this error, and
  // later ones are refused with an EngineFailure.
  std::string failure() const;

  // Special tokens are those that the tokenizer puts around a text, such as BOS. A text of up to
  // 1 MiB is always encoded. A longer one is a RequestError if its start is twice the context.
  std::vector<TokenId> tokenize(std::string_view text, bool add_special_tokens = true) const;

  // These two throw RequestError for an id that the model does not have.
  std::string detokenize(std::span<const TokenId> tokens, bool skip_special_tokens = false) const;
  std::string token_bytes(TokenId token) const;  // Not always whole characters.

  // The conversation, through the chat template, as a prompt. Throws RequestError, also if it has
  // images, since tokens cannot hold them.
  std::vector<TokenId> chat_prompt(const Conversation& conversation) const;
  // A request with that prompt and any images, which also says where the chat's next turn will go
  // on from.
  Request chat_request(const Conversation& conversation) const;
  // The same for one of EngineConfig::lora_modules, whose own chat template it uses.
  Request chat_request(const Conversation& conversation, std::string_view adapter) const;

  // The text as the embedding model reads it, which may have its own tokenizer. Throws
  // RequestError.
  std::vector<TokenId> embedding_input(std::string_view text) const;
  std::vector<TokenId> embedding_input(std::string_view text, const Truncation& truncation) const;
  // A request for a reranker's score, to which the caller gives an id. Throws RequestError.
  EmbeddingRequest rerank_request(const TextPair& pair) const;

  // A request with the prompt that asks for the gap, and the stop ids that end it. Throws
  // RequestError if the model has no tokens for this.
  Request infill_request(const Infill& infill) const;

  const MemoryPlan& memory_plan() const;
  std::string device_description() const;  // Such as "CPU, AVX2, 8 threads".
  EngineStats stats() const;

 private:
  friend class engine::Core;
  explicit Engine(std::unique_ptr<engine::Core> core);

  std::unique_ptr<engine::Core> core_;
};

}  // namespace plait
