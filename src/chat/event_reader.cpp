#include "chat/event_reader.h"

#include "chat/random_id.h"

namespace plait::chat {
namespace {

// Mistral's templates take nine letters and digits and nothing else. All ids are like that, so that
// a conversation can move from one model to another.
constexpr size_t kCallIdLength = 9;

}  // namespace

void EventReader::read(const SampleOutput& sample, std::vector<ChatEvent>& events) {
  ParsedAnswer part;
  parser_.push(sample.text, part);
  if (sample.finish_reason) parser_.finish(part, sample.finish_reason == FinishReason::length);
  tokens_ += static_cast<int>(sample.tokens.size());

  const auto add = [&](auto value) { events.push_back({sample.index, std::move(value)}); };
  const auto add_call = [&](ParsedAnswer::Call& call) {
    if (call.name.empty() && call.arguments.empty()) return;
    std::string id = call.name.empty() ? "" : random_id(kCallIdLength);
    add(ToolCallDelta{call.index, std::move(id), std::move(call.name), std::move(call.arguments)});
  };
  // A call that was under way ends before anything else begins.
  auto call = part.calls.begin();
  if (call != part.calls.end() && call->name.empty()) add_call(*call++);
  if (!part.reasoning.empty()) {
    reasoning_tokens_ = tokens_;
    add(ReasoningDelta{std::move(part.reasoning)});
  }
  if (!part.content.empty()) add(TextDelta{std::move(part.content)});
  for (; call != part.calls.end(); ++call) add_call(*call);

  if (const std::optional<FinishReason> reason = sample.finish_reason) {
    add(ChatFinish{.reason = *reason,
                   .calls_tools = reason != FinishReason::length && parser_.has_whole_calls(),
                   .stop_string = sample.stop_string,
                   .reasoning_tokens = reasoning_tokens_});
  }
}

}  // namespace plait::chat
