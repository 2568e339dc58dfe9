// Answers and errors as Ollama's JSON.
#pragma once
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/answer_builder.h"
#include "api/token_logprobs.h"

namespace plait::api::ollama {

std::string error_json(const Failure& failure);

struct ReplyOptions {
  std::string model;
  bool is_chat = true;  // Or else it is for /api/generate.
  TokenBytes token_bytes;
  // If it is set, the reply's `context` has these tokens and then the answer's.
  std::optional<std::vector<TokenId>> context;
};

std::unique_ptr<AnswerWriter> make_line_writer(ReplyOptions options);
// Answers a request with no messages. `done_reason` is "load" or "unload".
std::string empty_answer_json(ReplyOptions options, std::string_view done_reason);

}  // namespace plait::api::ollama
