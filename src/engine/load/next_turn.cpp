#include "engine/load/next_turn.h"

#include <algorithm>

#include "plait/error.h"

namespace plait::engine {

std::vector<int> breakpoints_for_next_turn(
    Conversation conversation, std::string_view prompt, std::span<const TokenId> ids,
    const text::Tokenizer& tokenizer,
    const std::function<std::string(const Conversation&)>& render) {
  if (conversation.continue_final_message || !conversation.add_generation_prompt) return {};
  std::vector<int> breakpoints;
  const auto add_for = [&](Message answer, Message reply) {
    conversation.messages.push_back(std::move(answer));
    conversation.messages.push_back(std::move(reply));
    const std::string next = render(conversation);
    conversation.messages.resize(conversation.messages.size() - 2);
    auto unshared = prompt.end() - std::ranges::mismatch(prompt, next).in1;
    size_t shared = ids.size();
    while (shared > 0 && unshared > 0) unshared -= std::ssize(tokenizer.token_bytes(ids[--shared]));
    // The last shared token may merge with what follows it.
    breakpoints.push_back(std::max(static_cast<int>(shared) - 1, 0));
  };
  try {
    add_for({"assistant", "An answer"}, {"user", "The next question"});
    if (!conversation.tools_json.empty()) {
      add_for({.role = "assistant",
               .reasoning_content = "A thought",
               .tool_calls = {{"nextcall0", "next", "{}"}}},
              {.role = "tool", .content = "A result", .tool_call_id = "nextcall0"});
    }
  } catch (const RequestError&) {
    return {};  // This turn can still be served.
  }
  return breakpoints;
}

}  // namespace plait::engine
