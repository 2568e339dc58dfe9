// The part of preparing a request that needs the model: its template, tokenizer and grammars.
#include <algorithm>

#include "api/openai/request.h"
#include "base/error.h"
#include "base/units.h"
#include "engine/core.h"

namespace plait::api::openai {
namespace {

// Bounds what a small request can be multiplied into.
constexpr std::int64_t kMaxEchoedTokens = 1 << 20;

int max_prompt_tokens(const Engine& engine) {
  return engine.memory_plan().max_single_sequence_length;
}

// The engine would refuse it anyway, but only after the rest had been tokenized and queued.
void refuse_if_too_long(const CompletionRequest& request, size_t index, const Engine& engine) {
  const std::vector<TokenId>& tokens = request.prompts[index].tokens;
  if (std::ssize(tokens) <= max_prompt_tokens(engine)) return;
  try {
    engine::Core::of(engine).check({.prompt = tokens, .config = request.config});
  } catch (const RequestError& error) {
    throw with_wire_names(error, request, index);
  }
}

void prepare_chat(CompletionRequest& request, const Engine& engine) {
  request.image_reader.finish(engine);
  try {
    chat::PreparedChat prepared = chat::prepare(engine, take_chat_request(request));
    request.prompts[0].tokens = std::move(prepared.prompt);
    request.config = std::move(prepared.config);
    request.starts_new_text = prepared.starts_new_text;
    request.cache_breakpoints = std::move(prepared.cache_breakpoints);
    request.images = std::move(prepared.images);
    request.form = std::move(prepared.form);
    request.grammar = std::move(prepared.grammar);
  } catch (const RequestError& error) {
    if (error.code() != RequestError::kContextLengthExceeded || error.field() == "messages") throw;
    throw with_wire_names(error, request, 0);
  }
}

void make_infill_prompt(CompletionRequest& request, size_t index, const Engine& engine) {
  Prompt& prompt = request.prompts[index];
  Infill infill = *request.infill;
  infill.prefix += prompt.tokens.empty() ? prompt.text : engine.detokenize(prompt.tokens);
  Request made = engine.infill_request(infill);
  prompt = {.tokens = std::move(made.prompt)};
  if (index > 0) return;
  for (const TokenId id : made.config.stop_token_ids) request.config.stop_token_ids.push_back(id);
}

void check_echo_size(const CompletionRequest& request) {
  double tokens = 0;
  for (const Prompt& prompt : request.prompts) tokens += static_cast<double>(prompt.tokens.size());
  // Values out of range are left for the engine, whose messages name them.
  const int copies = std::clamp(request.config.n, 1, kMaxSamples);
  const int entries = 1 + std::clamp(request.config.logprobs.value_or(0), 0, 20);
  if (tokens * copies * entries > kMaxEchoedTokens) {
    reject("echo",
           "echo would repeat {} prompt tokens {} times with {} entries each, and the limit is {} "
           "in all. Lower n or logprobs, or send fewer prompts.",
           tokens, copies, entries, format_count(kMaxEchoedTokens));
  }
}

}  // namespace

void tokenize_prompts(CompletionRequest& request, const Engine& engine) {
  if (request.endpoint == Endpoint::chat) return prepare_chat(request, engine);
  request.grammar = chat::compile_constraint(engine, request.config);
  for (size_t index = 0; index < request.prompts.size(); ++index) {
    Prompt& prompt = request.prompts[index];
    try {
      if (request.infill) {
        make_infill_prompt(request, index, engine);
      } else if (prompt.tokens.empty()) {
        prompt.tokens = engine::Core::of(engine)
                            .processor(request.config.adapter)
                            .encode(prompt.text, request.add_special_tokens, "prompt",
                                    max_prompt_tokens(engine));
        prompt.tokens.shrink_to_fit();
      } else if (request.echo) {
        prompt.text = engine.detokenize(prompt.tokens);
      }
    } catch (const RequestError& error) {
      throw with_wire_names(error, request, index);
    }
    refuse_if_too_long(request, index, engine);
  }
  request.infill.reset();
  if (request.echo) check_echo_size(request);
}

}  // namespace plait::api::openai
