// The part of a chat request that needs the model: its template, tokenizer and grammars.
#pragma once
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "chat/answer_form.h"
#include "plait/chat_turn.h"

namespace plait::grammar {
class Grammar;
}

namespace plait::chat {

struct PreparedChat {
  std::vector<TokenId> prompt;
  GenerationConfig config;
  bool starts_new_text = false;
  std::vector<int> cache_breakpoints;
  std::vector<ImageSpan> images;
  std::shared_ptr<const AnswerForm> form = std::make_shared<const AnswerForm>();
  // This keeps the compiled constraint cached, or the thread that submits might compile it again.
  std::shared_ptr<const grammar::Grammar> grammar;
};

// These take time in proportion to the conversation and the tools. They throw RequestError.
PreparedChat prepare(const Engine& engine, ChatRequest request);
// Gives only the prompt, however long it is.
std::vector<TokenId> prompt_of(const Engine& engine, ChatRequest request);

// For a prompt that has been through no template. Its answer is all text.
PreparedChat prepare_raw(const Engine& engine, std::vector<TokenId> prompt, GenerationConfig config,
                         std::vector<ImageSpan> images = {});

// Throws a RequestError on `field` unless a request may have an image after `index` others.
void check_takes_image(const Engine& engine, size_t index, const std::string& field);

Request request_of(PreparedChat chat, RequestId id);

// Gives null if the config has no constraint.
std::shared_ptr<const grammar::Grammar> compile_constraint(const Engine& engine,
                                                           const GenerationConfig& config);

}  // namespace plait::chat
