#include "chat/event_reader.h"

#include <algorithm>

#include "chat/random_id.h"

namespace plait::chat {
namespace {

// Mistral's templates take nine letters and digits and nothing else. All ids are like that, so that
// a conversation can move from one model to another.
constexpr size_t kCallIdLength = 9;

}  // namespace

// It goes by tokens and not by outputs, so that accepted drafts do not change the count.
void EventReader::count_token(TokenId token) {
  if (has_closed_thought_ || form_->thinking == Thinking::absent) return;
  ++thought_tokens_;
  if (!form_->tokenizer) return;
  thought_end_ += form_->tokenizer->token_bytes(token);
  size_t longest = 0;
  for (const text::Tags& tags : form_->syntax.thinking) {
    has_closed_thought_ |= thought_end_.find(tags.close) != std::string::npos;
    longest = std::max(longest, tags.close.size());
  }
  thought_end_.erase(0, thought_end_.size() - std::min(longest, thought_end_.size()));
}

void EventReader::read(const SampleOutput& sample, std::vector<ChatEvent>& events) {
  ParsedAnswer part;
  parser_.push(sample.text, part);
  if (sample.finish_reason) parser_.finish(part, sample.finish_reason == FinishReason::length);
  for (const TokenId token : sample.tokens) count_token(token);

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
    has_reasoning_ = true;
    add(ReasoningDelta{std::move(part.reasoning)});
  }
  if (!part.content.empty()) add(TextDelta{std::move(part.content)});
  for (; call != part.calls.end(); ++call) add_call(*call);

  if (const std::optional<FinishReason> reason = sample.finish_reason) {
    add(ChatFinish{.reason = *reason,
                   .calls_tools = reason != FinishReason::length && parser_.has_whole_calls(),
                   .stop_string = sample.stop_string,
                   .reasoning_tokens = has_reasoning_ ? thought_tokens_ : 0});
  }
}

}  // namespace plait::chat
