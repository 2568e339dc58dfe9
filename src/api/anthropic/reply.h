// Answers and errors as Anthropic's JSON.
#pragma once
#include <memory>
#include <string>

#include "api/answer_builder.h"

namespace plait::api::anthropic {

std::string error_json(const Failure& failure);

// `context_tokens` tells an answer that has filled the context from one that has met max_tokens.
std::unique_ptr<AnswerWriter> make_message_writer(std::string model, int context_tokens);

}  // namespace plait::api::anthropic
