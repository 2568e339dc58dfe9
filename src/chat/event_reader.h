// Turns one sample's outputs into typed events.
#pragma once
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "chat/answer_parser.h"
#include "plait/chat_turn.h"

namespace plait::chat {

class EventReader {
 public:
  explicit EventReader(std::shared_ptr<const AnswerForm> form)
      : form_(form), parser_(std::move(form)) {}

  void read(const SampleOutput& sample, std::vector<ChatEvent>& events);  // Appends to `events`.

 private:
  void count_token(TokenId token);

  std::shared_ptr<const AnswerForm> form_;
  AnswerParser parser_;
  bool has_reasoning_ = false;
  // These follow the tokens up to the first tag that closes a thought.
  int thought_tokens_ = 0;
  std::string thought_end_;
  bool has_closed_thought_ = false;
};

}  // namespace plait::chat
