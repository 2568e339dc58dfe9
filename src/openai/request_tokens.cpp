// The part of preparing a request that needs the model: its template, tokenizer and grammars.
#include <algorithm>

#include "base/error.h"
#include "base/memory_ledger.h"
#include "base/units.h"
#include "engine/core.h"
#include "openai/answer_constraint.h"
#include "openai/request.h"

namespace plait::openai {
namespace {

// Bounds what a small request can be multiplied into.
constexpr std::int64_t kMaxEchoedTokens = 1 << 20;

void prepare_constraint(CompletionRequest& request, const Engine& engine) {
  const GenerationConfig& config = request.config;
  if (!config.constraint) return;
  // Translating takes this much for each byte of a source, and gives up at once past 1 MiB.
  constexpr size_t kMemoryPerByte = 28;
  WorkingMemory::take_briefly(kMemoryPerByte *
                              std::min<size_t>(constraint_bytes(*config.constraint), kMiB));
  request.grammar = engine::Core::of(engine).prepare(*config.constraint);
}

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

// How the answers are written is known only once the template has opened their turn.
void prepare_chat(CompletionRequest& request, const Engine& engine) {
  constexpr size_t kEndTokens = 16;
  std::vector<TokenId>& tokens = request.prompts[0].tokens;
  engine::Core::of(engine).check_generates();
  const engine::TextProcessor& processor = engine::Core::of(engine).processor();
  tokens =
      processor.chat_prompt(std::exchange(request.conversation, {}), max_prompt_tokens(engine));
  refuse_if_too_long(request, 0, engine);
  const std::string end = processor.tokenizer().decode(
      std::span(tokens).last(std::min(tokens.size(), kEndTokens)), /*skip_special_tokens=*/false);

  GenerationConfig& config = request.config;
  request.form = std::make_shared<const AnswerForm>(answer_form(
      processor.chat_syntax(), end, std::move(request.tool_use), config.constraint.has_value()));
  config.constraint = answer_constraint(*request.form, config.constraint);
  config.markers = request.form->markers();
  prepare_constraint(request, engine);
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
  prepare_constraint(request, engine);
  for (size_t index = 0; index < request.prompts.size(); ++index) {
    Prompt& prompt = request.prompts[index];
    try {
      if (prompt.tokens.empty()) {
        prompt.tokens = engine::Core::of(engine).processor().encode(
            prompt.text, request.add_special_tokens, "prompt", max_prompt_tokens(engine));
        prompt.tokens.shrink_to_fit();
      } else if (request.echo) {
        prompt.text = engine.detokenize(prompt.tokens);
      }
    } catch (const RequestError& error) {
      throw with_wire_names(error, request, index);
    }
    refuse_if_too_long(request, index, engine);
  }
  if (request.echo) check_echo_size(request);
}

}  // namespace plait::openai
