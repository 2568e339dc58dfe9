// Turns one sample's outputs into typed events.
#pragma once
#include <memory>
#include <utility>
#include <vector>

#include "chat/answer_parser.h"
#include "plait/chat_turn.h"

namespace plait::chat {

class EventReader {
 public:
  explicit EventReader(std::shared_ptr<const AnswerForm> form) : parser_(std::move(form)) {}

  void read(const SampleOutput& sample, std::vector<ChatEvent>& events);  // Appends to `events`.

 private:
  AnswerParser parser_;
  int tokens_ = 0;
  int reasoning_tokens_ = 0;  // Counts those up to the last that brought reasoning.
};

}  // namespace plait::chat
