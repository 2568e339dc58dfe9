// One choice's logprobs, in the shape of either endpoint.
#pragma once
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "api/openai/request.h"
#include "base/json_writer.h"

namespace plait::api::openai {

// What writing logprobs needs from a model.
struct Vocabulary {
  std::function<std::string(TokenId)> bytes;
  std::function<bool(TokenId)> is_special;  // Special tokens add no text to an answer.

  static Vocabulary of(const Engine& engine);  // The engine must outlive it.
};

class LogprobsWriter {
 public:
  // The vocabulary must outlive the writer.
  LogprobsWriter(Endpoint endpoint, const Vocabulary& vocabulary)
      : endpoint_(endpoint), vocabulary_(&vocabulary) {}

  // `logprobs` lacks the first token, which nothing predicts.
  void add_prompt(const Prompt& prompt, std::span<const Logprobs> logprobs);
  void add(const Logprobs& logprobs);

  bool empty() const { return tokens_.empty(); }
  size_t bytes() const {
    return tokens_.bytes() + token_logprobs_.bytes() + top_logprobs_.bytes() +
           text_offsets_.bytes();
  }
  // Writes, as one object, all that was added since the last call.
  void move_to(JsonWriter& json);

 private:
  void add_chat_entry(const Logprobs& logprobs);
  void add_completion_entry(std::string_view bytes, const Logprobs* logprobs);
  void advance(std::string_view text);

  Endpoint endpoint_;
  const Vocabulary* vocabulary_;

  // Chat uses only the first of these.
  JsonArray tokens_;
  JsonArray token_logprobs_;
  JsonArray top_logprobs_;
  JsonArray text_offsets_;

  size_t characters_ = 0;  // This counts the code points of the choice's text so far.
  std::string partial_character_;
};

}  // namespace plait::api::openai
