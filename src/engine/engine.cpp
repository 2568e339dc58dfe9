#include "plait/engine.h"

#include "base/error.h"
#include "base/memory_ledger.h"
#include "engine/core.h"
#include "engine/load/infill.h"
#include "engine/load/untying.h"
#include "engine/options.h"

namespace plait {

Engine::Engine(const EngineConfig& config) {
  engine::check_config(config);
  core_ = engine::start_again_if_untied([&] { return std::make_unique<engine::Core>(config); });
}

Engine::Engine(std::unique_ptr<engine::Core> core) : core_(std::move(core)) {}
Engine::Engine(Engine&& other) noexcept = default;
Engine& Engine::operator=(Engine&& other) noexcept = default;
Engine::~Engine() = default;

void Engine::add_request(Request request) { core_->add_request(std::move(request)); }
void Engine::add_embedding_request(EmbeddingRequest request) {
  core_->add_embedding_request(std::move(request));
}
void Engine::abort_request(RequestId id) { core_->abort_request(id); }
std::vector<RequestOutput> Engine::step() { return core_->step(); }
bool Engine::has_work() const { return core_->has_work(); }
std::string Engine::failure() const { return core_->failure(); }

std::vector<TokenId> Engine::tokenize(std::string_view text, bool add_special_tokens) const {
  return core_->processor().encode(text, add_special_tokens, "prompt");
}

std::string Engine::detokenize(std::span<const TokenId> tokens, bool skip_special_tokens) const {
  return core_->processor().decode(tokens, skip_special_tokens);
}

std::string Engine::token_bytes(TokenId token) const {
  core_->processor().check_ids({&token, 1}, "tokens");
  return std::string(core_->processor().tokenizer().token_bytes(token));
}

std::vector<TokenId> Engine::chat_prompt(const Conversation& conversation) const {
  core_->check_generates();
  for (const Message& message : conversation.messages) {
    if (message.images.empty()) continue;
    reject(message.images[0].image.field(),
           "The conversation has an image, which tokens cannot hold. Use chat_request().");
  }
  return core_->processor().chat_prompt(conversation);
}

Request Engine::chat_request(const Conversation& conversation) const {
  core_->check_generates();
  return core_->processor().chat_request(conversation);
}

Request Engine::chat_request(const Conversation& conversation, std::string_view adapter) const {
  core_->check_generates();
  Request request = core_->processor(adapter).chat_request(conversation);
  request.config.adapter = adapter;
  return request;
}

Request Engine::infill_request(const Infill& infill) const {
  core_->check_generates();
  return engine::make_infill_request(infill, core_->processor(),
                                     memory_plan().max_single_sequence_length);
}

std::vector<TokenId> Engine::embedding_input(std::string_view text) const {
  return core_->auto_truncates() ? embedding_input(text, {})
                                 : core_->embedding_text().tokenize(text);
}

std::vector<TokenId> Engine::embedding_input(std::string_view text,
                                             const Truncation& truncation) const {
  return core_->embedding_text().truncated(text, truncation);
}

EmbeddingRequest Engine::rerank_request(const TextPair& pair) const {
  const engine::PairEncoder& encoder = core_->pair_encoder();
  return encoder.encode(encoder.read_query(pair), pair);
}

const MemoryPlan& Engine::memory_plan() const { return core_->memory_plan(); }
std::string Engine::device_description() const { return core_->device().backend().description(); }
EngineStats Engine::stats() const { return core_->stats(); }

}  // namespace plait
