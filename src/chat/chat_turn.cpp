#include "plait/chat_turn.h"

#include <utility>

#include "chat/event_reader.h"
#include "chat/prepare.h"

namespace plait {

struct ChatTurn::State {
  chat::PreparedChat prepared;
  std::vector<chat::EventReader> readers;  // Each sample has one, from its first output.
};

ChatTurn::ChatTurn(const Engine& engine, ChatRequest request)
    : state_(std::make_unique<State>(State{chat::prepare(engine, std::move(request))})) {}
ChatTurn::ChatTurn(ChatTurn&& other) noexcept = default;
ChatTurn& ChatTurn::operator=(ChatTurn&& other) noexcept = default;
ChatTurn::~ChatTurn() = default;

Request ChatTurn::request(RequestId id) const { return chat::request_of(state_->prepared, id); }

std::vector<ChatEvent> ChatTurn::read(const RequestOutput& output) {
  if (!output.error.empty()) {
    if (output.error_field.empty()) throw Error(output.error);
    throw RequestError(output.error_field, output.error);
  }
  std::vector<ChatEvent> events;
  for (const SampleOutput& sample : output.samples) {
    while (std::ssize(state_->readers) <= sample.index) {
      state_->readers.emplace_back(state_->prepared.form);
    }
    state_->readers[sample.index].read(sample, events);
  }
  if (output.finished) events.push_back({.value = output.usage});
  return events;
}

}  // namespace plait
