#include "chat/prepare.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/memory_ledger.h"
#include "base/units.h"
#include "chat/answer_constraint.h"
#include "engine/core.h"

namespace plait::chat {
namespace {

// The tools stay in the prompt whatever tool_choice is, so that it stays cached.
Conversation shown_conversation(const Engine& engine, ChatRequest& request) {
  Conversation conversation = std::move(request.conversation);
  size_t images = 0;
  for (const Message& message : conversation.messages) {
    for (const MessageImage& each : message.images) {
      check_takes_image(engine, images++, each.image.field());
    }
  }
  if (conversation.tools_json.empty()) conversation.tools_json = tools_json(request.tools);
  return conversation;
}

}  // namespace

std::shared_ptr<const grammar::Grammar> compile_constraint(const Engine& engine,
                                                           const GenerationConfig& config) {
  if (!config.constraint) return nullptr;
  // Translating takes this much for each byte of a source, and gives up at once past 1 MiB.
  constexpr size_t kMemoryPerByte = 28;
  WorkingMemory::take_briefly(kMemoryPerByte *
                              std::min<size_t>(constraint_bytes(*config.constraint), kMiB));
  return engine::Core::of(engine).prepare(*config.constraint);
}

PreparedChat prepare_raw(const Engine& engine, std::vector<TokenId> prompt, GenerationConfig config,
                         std::vector<ImageSpan> images) {
  PreparedChat chat{
      .prompt = std::move(prompt), .config = std::move(config), .images = std::move(images)};
  chat.grammar = compile_constraint(engine, chat.config);
  return chat;
}

void check_takes_image(const Engine& engine, size_t index, const std::string& field) {
  engine::Core::of(engine).processor().check_sees(field);
  if (const int limit = engine.memory_plan().max_images; std::cmp_greater_equal(index, limit)) {
    reject(
        field,
        "{} is image {} of this request, and the limit is {}. Send fewer, or raise --max-images.",
        field, index + 1, limit);
  }
}

Request request_of(PreparedChat chat, RequestId id) {
  return {.id = id,
          .prompt = std::move(chat.prompt),
          .config = std::move(chat.config),
          .starts_new_text = chat.starts_new_text,
          .cache_breakpoints = std::move(chat.cache_breakpoints),
          .images = std::move(chat.images)};
}

std::vector<TokenId> prompt_of(const Engine& engine, ChatRequest request) {
  tool_use_of(request);  // It checks the tools.
  return engine::Core::of(engine)
      .processor(request.config.adapter)
      .chat_prompt(shown_conversation(engine, request));
}

// How the answers are written is known only once the template has opened their turn.
PreparedChat prepare(const Engine& engine, ChatRequest request) {
  constexpr size_t kEndTokens = 16;
  const engine::Core& core = engine::Core::of(engine);
  const engine::TextProcessor& processor = core.processor(request.config.adapter);
  const int context = engine.memory_plan().max_single_sequence_length;
  core.check_generates();
  ToolUse tool_use = tool_use_of(request);
  const Conversation conversation = shown_conversation(engine, request);
  Request opened = processor.chat_request(conversation, context);
  PreparedChat chat{.prompt = std::move(opened.prompt),
                    .config = std::move(request.config),
                    .starts_new_text = opened.starts_new_text,
                    .cache_breakpoints = std::move(opened.cache_breakpoints),
                    .images = std::move(opened.images)};
  // The engine would refuse it anyway, but only after the grammar had been compiled.
  if (std::ssize(chat.prompt) >= context) core.check(request_of(chat, 0));
  const std::string end = processor.tokenizer().decode(
      std::span(chat.prompt).last(std::min(chat.prompt.size(), kEndTokens)),
      /*skip_special_tokens=*/false);

  GenerationConfig& config = chat.config;
  AnswerForm form = answer_form(processor.answer_syntax(), end, std::move(tool_use),
                                config.constraint.has_value());
  form.tokenizer = processor.tokenizer();
  if (conversation.continue_final_message) {
    continue_answer(form, conversation.messages.back().content.value_or(""));
  }
  chat.form = std::make_shared<const AnswerForm>(std::move(form));
  config.constraint = answer_constraint(*chat.form, config.constraint);
  config.markers = chat.form->markers();
  for (std::string& stop : chat.form->stops()) config.stop.push_back(std::move(stop));
  chat.grammar = compile_constraint(engine, config);
  return chat;
}

}  // namespace plait::chat
