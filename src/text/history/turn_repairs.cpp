#include "text/history/turn_repairs.h"

#include <algorithm>
#include <utility>

namespace plait::text::history {
namespace {

bool is_instruction(const MarkedMessage& message) {
  return message.role == "system" || message.role == "developer";
}

bool is_users(const MarkedMessage& message) { return message.role == "user"; }

// `joins(previous, next)` says whether the two become one.
void merge_where(Messages& messages, const auto& joins) {
  Messages result;
  for (MarkedMessage& message : messages) {
    if (result.empty() || !joins(result.back(), message)) {
      result.push_back(std::move(message));
      continue;
    }
    add_paragraph(result.back().content, message.content);
    add_paragraph(result.back().reasoning_content, message.reasoning_content);
    for (ToolCall& call : message.tool_calls) result.back().tool_calls.push_back(std::move(call));
  }
  messages = std::move(result);
}

void put_before(MarkedMessage& message, std::optional<MarkedText> text) {
  add_paragraph(text, message.content);
  message.content = std::move(text);
}

}  // namespace

void developer_as_system(Messages& messages) {
  merge_where(messages, [](const MarkedMessage& previous, const MarkedMessage& next) {
    return is_instruction(previous) && is_instruction(next) &&
           (previous.role == "developer" || next.role == "developer");
  });
  for (MarkedMessage& message : messages) {
    if (is_instruction(message)) message.role = "system";
  }
}

void merge_system(Messages& messages) {
  developer_as_system(messages);
  merge_where(messages, [](const MarkedMessage& previous, const MarkedMessage& next) {
    return is_instruction(previous) && is_instruction(next);
  });
}

// The text stays where it is, so the turns before it stay cached.
void fold_later_system(Messages& messages) {
  Messages result;
  bool has_begun = false;
  bool after_folded = false;
  for (MarkedMessage& message : messages) {
    const bool is_folded = has_begun && is_instruction(message);
    has_begun |= !is_instruction(message);
    if (is_folded) message.role = "user";
    const bool touches_folded = std::exchange(after_folded, is_folded) || is_folded;
    if (touches_folded && is_users(message) && is_users(result.back())) {
      add_paragraph(result.back().content, message.content);
    } else {
      result.push_back(std::move(message));
    }
  }
  messages = std::move(result);
}

void fold_first_system(Messages& messages, bool into_last_user) {
  const auto end = std::ranges::find_if_not(messages, is_instruction);
  if (end == messages.begin()) return;
  std::optional<MarkedText> text;
  for (auto message = messages.begin(); message != end; ++message)
    add_paragraph(text, message->content);
  messages.erase(messages.begin(), end);
  const auto last_user = std::find_if(messages.rbegin(), messages.rend(), is_users);
  if (into_last_user && last_user != messages.rend())
    return put_before(*last_user, std::move(text));
  start_with_user(messages);
  put_before(messages.front(), std::move(text));
}

void start_with_system(Messages& messages) {
  if (!is_instruction(messages.front()))
    messages.insert(messages.begin(), {"system", MarkedText()});
}

void start_with_user(Messages& messages) {
  const auto first = std::ranges::find_if_not(messages, is_instruction);
  if (first == messages.end() || !is_users(*first)) messages.insert(first, {"user", MarkedText()});
}

void merge_turns(Messages& messages) {
  merge_where(messages, [](const MarkedMessage& previous, const MarkedMessage& next) {
    return previous.role == next.role &&
           (is_users(next) || (next.role == "assistant" && previous.tool_calls.empty()));
  });
}

// Templates that want the roles to alternate count neither calls nor results as a turn.
void alternate(Messages& messages) {
  Messages result;
  bool is_due = false;
  for (MarkedMessage& message : messages) {
    const bool is_answer = message.role == "assistant" && message.tool_calls.empty();
    if (is_users(message) && is_due) result.push_back({"assistant", MarkedText()});
    if (is_answer && !is_due && !result.empty() && !is_instruction(result.back())) {
      result.push_back({"user", MarkedText()});
    }
    if (is_users(message) || is_answer) is_due = !is_answer;
    result.push_back(std::move(message));
  }
  messages = std::move(result);
}

void fill_empty_turns(Messages& messages) {
  for (MarkedMessage& message : messages) {
    const bool is_empty = !message.content || message.content->text().empty();
    if (is_empty && message.tool_calls.empty()) message.content = MarkedText(" ");
  }
}

void unknown_roles_as_user(Messages& messages) {
  for (MarkedMessage& message : messages) {
    const std::string& role = message.role;
    if (is_instruction(message) || role == "user" || role == "assistant" || role == "tool")
      continue;
    MarkedText text(role + ": ", Author::user);
    message = {"user", text.append(message.content.value_or(MarkedText()))};
  }
}

void as_transcript(Messages& messages) {
  if (messages.size() == 1 && is_users(messages[0])) return;
  std::optional<MarkedText> text;
  for (const MarkedMessage& message : messages) {
    MarkedText turn(message.role + ": ", Author::user);
    add_paragraph(text, turn.append(message.content.value_or(MarkedText())));
  }
  messages = {{"user", std::move(text)}};
}

}  // namespace plait::text::history
