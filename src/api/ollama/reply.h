// Answers and errors as Ollama's JSON.
#pragma once
#include <memory>
#include <optional>
#include <string>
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
std::string loaded_json(ReplyOptions options);  // Answers a request that only loads the model.

}  // namespace plait::api::ollama
