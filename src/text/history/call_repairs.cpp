#include "text/history/call_repairs.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/digest.h"
#include "base/json.h"
#include "text/history/variables.h"

namespace plait::text::history {
namespace {

using CallPlace = std::pair<size_t, size_t>;  // The index of a turn, and that of a call in it.

bool is_result(const MarkedMessage& message) { return message.role == "tool"; }

// Gives, for each message, the call that it answers. Some clients use an id again in every turn,
// and some send none.
std::vector<std::optional<CallPlace>> calls_answered(const Messages& messages) {
  std::vector<std::optional<CallPlace>> answered(messages.size());
  std::map<std::string_view, std::deque<CallPlace>> waiting;
  std::set<CallPlace> open_in_last_turn;
  for (size_t at = 0; at < messages.size(); ++at) {
    const std::vector<ToolCall>& calls = messages[at].tool_calls;
    if (!calls.empty()) open_in_last_turn.clear();
    for (const ToolCall& call : calls) waiting.erase(call.id);
    for (size_t index = 0; index < calls.size(); ++index) {
      waiting[calls[index].id].emplace_back(at, index);
      open_in_last_turn.emplace(at, index);
    }
    if (!is_result(messages[at])) continue;
    const std::string id = messages[at].tool_call_id.value_or("");
    if (const auto own = waiting.find(id); !id.empty() && own != waiting.end()) {
      answered[at] = own->second.front();
      if (own->second.size() > 1) own->second.pop_front();
    } else if (id.empty() && !open_in_last_turn.empty()) {
      answered[at] = *open_in_last_turn.begin();
    }
    if (answered[at]) open_in_last_turn.erase(*answered[at]);
  }
  return answered;
}

bool is_normal_id(std::string_view id) {
  return id.size() == 9 && std::ranges::all_of(id, [](char sign) {
           return (sign >= '0' && sign <= '9') || ((sign | ' ') >= 'a' && (sign | ' ') <= 'z');
         });
}

void place(Messages& messages, bool one_call_a_turn) {
  const auto answered = calls_answered(messages);
  std::multimap<CallPlace, size_t> results;
  for (size_t at = 0; at < messages.size(); ++at) {
    if (answered[at]) results.emplace(*answered[at], at);
  }
  Messages placed;
  auto next = results.begin();
  const auto add_results_before = [&](CallPlace end) {
    for (; next != results.end() && next->first < end; ++next) {
      placed.push_back(std::move(messages[next->second]));
    }
  };
  for (size_t at = 0; at < messages.size(); ++at) {
    if (answered[at]) continue;
    MarkedMessage& turn = messages[at];
    if (one_call_a_turn && turn.tool_calls.size() > 1) {
      size_t done = 0;
      for (ToolCall& call : std::exchange(turn.tool_calls, {})) {
        placed.push_back(std::exchange(turn, {.role = "assistant"}));
        placed.back().tool_calls.push_back(std::move(call));
        add_results_before({at, ++done});
      }
    } else {
      placed.push_back(std::move(turn));
      add_results_before({at + 1, 0});
    }
  }
  messages = std::move(placed);
}

// Results join each other and a user's turn that follows, so that the roles still alternate.
// `cue` ends a turn that has only results.
void chosen_results_as_text(Messages& messages, const std::vector<bool>& chosen,
                            std::string_view cue = {}) {
  Messages result;
  for (size_t at = 0; at < messages.size(); ++at) {
    MarkedMessage& message = messages[at];
    if (chosen[at]) {
      MarkedText text("<tool_response>\n");
      text.append(message.content.value_or(MarkedText())).append("\n</tool_response>");
      const bool is_last =
          at + 1 == messages.size() || (!chosen[at + 1] && messages[at + 1].role != "user");
      if (is_last) text.append(cue);
      message = {"user", std::move(text)};
    }
    if (at > 0 && chosen[at - 1] && message.role == "user") {
      add_paragraph(result.back().content, message.content);
    } else {
      result.push_back(std::move(message));
    }
  }
  messages = std::move(result);
}

MarkedText hermes_calls(std::span<const ToolCall> calls) {
  MarkedText text;
  for (const ToolCall& call : calls) {
    text.append(text.text().empty() ? "" : "\n").append("<tool_call>\n{\"name\": ");
    text.append(dump_json(call.name), Author::user).append(", \"arguments\": ");
    text.append(call.arguments_json.empty() ? "{}" : call.arguments_json, Author::user);
    text.append("}\n</tool_call>");
  }
  return text;
}

}  // namespace

// A new id depends only on the messages before it, so it is the same in the chat's next turn.
void normalize_ids(Messages& messages) {
  const auto answered = calls_answered(messages);
  std::set<std::string> used;
  const auto normalize = [&](std::string& id) {
    while (!is_normal_id(id) || !used.insert(id).second) {
      id = fmt::format("{:09x}", xxh3(fmt::format("{} {}", id, used.size())) >> 28);
    }
  };
  for (size_t at = 0; at < messages.size(); ++at) {
    for (ToolCall& call : messages[at].tool_calls) normalize(call.id);
    if (!is_result(messages[at])) continue;
    std::optional<std::string>& id = messages[at].tool_call_id;
    if (answered[at]) {
      id = messages[answered[at]->first].tool_calls[answered[at]->second].id;
    } else {
      normalize(id ? *id : id.emplace());
    }
  }
}

void wrap_arguments(Messages& messages) {
  for (MarkedMessage& message : messages) {
    for (ToolCall& call : message.tool_calls) {
      Json parsed = parse_arguments(call);
      if (parsed.is_object()) continue;
      if (parsed.is_discarded()) parsed = call.arguments_json;
      call.arguments_json = parsed.is_null() ? "{}" : dump_json({{"arguments", parsed}});
    }
  }
}

void name_results(Messages& messages) {
  const auto answered = calls_answered(messages);
  for (size_t at = 0; at < messages.size(); ++at) {
    if (!is_result(messages[at]) || messages[at].name) continue;
    messages[at].name =
        answered[at] ? messages[answered[at]->first].tool_calls[answered[at]->second].name : "tool";
  }
}

void sort_results(Messages& messages) {
  const auto answered = calls_answered(messages);
  for (size_t start = 0; start < messages.size(); ++start) {
    std::multimap<CallPlace, MarkedMessage> run;
    for (size_t at = start; at < messages.size() && answered[at]; ++at) {
      run.emplace(*answered[at], std::move(messages[at]));
    }
    for (auto& entry : run) messages[start++] = std::move(entry.second);
  }
}

void place_results(Messages& messages) { place(messages, false); }
void split_calls(Messages& messages) { place(messages, true); }

void split_text_from_calls(Messages& messages) {
  Messages result;
  for (MarkedMessage& message : messages) {
    if (!message.tool_calls.empty() && message.content && !message.content->text().empty()) {
      result.push_back({message.role, std::exchange(message.content, std::nullopt)});
    }
    result.push_back(std::move(message));
  }
  messages = std::move(result);
}

void answer_calls(Messages& messages) {
  const auto list = calls_answered(messages);
  const std::set<std::optional<CallPlace>> answered(list.begin(), list.end());
  Messages result;
  Messages missing;
  for (size_t at = 0; at <= messages.size(); ++at) {
    if (at == messages.size() || !is_result(messages[at])) {
      for (MarkedMessage& each : std::exchange(missing, {})) result.push_back(std::move(each));
    }
    if (at == messages.size()) break;
    const std::vector<ToolCall>& calls = messages[at].tool_calls;
    for (size_t index = 0; index < calls.size(); ++index) {
      if (answered.contains(CallPlace(at, index))) continue;
      missing.push_back({.role = "tool", .content = MarkedText(), .tool_call_id = calls[index].id});
    }
    result.push_back(std::move(messages[at]));
  }
  messages = std::move(result);
}

void stray_results_as_text(Messages& messages) {
  const auto answered = calls_answered(messages);
  std::vector<bool> chosen(messages.size());
  for (size_t at = 0; at < messages.size(); ++at)
    chosen[at] = is_result(messages[at]) && !answered[at];
  chosen_results_as_text(messages, chosen);
}

// A small model that has never seen a result would repeat its call. Firmer words keep it from
// making a second call that it needs.
void results_as_text(Messages& messages) {
  constexpr std::string_view kCue =
      "\n\nContinue. Once you have all that you need, answer in plain words, without tags.";
  std::vector<bool> chosen;
  for (const MarkedMessage& message : messages) chosen.push_back(is_result(message));
  chosen_results_as_text(messages, chosen, kCue);
}

void calls_as_text(Messages& messages, const CallPrinter& print_calls) {
  for (MarkedMessage& message : messages) {
    const std::vector<ToolCall> calls = std::exchange(message.tool_calls, {});
    if (calls.empty()) continue;
    add_paragraph(message.content, print_calls ? print_calls(calls) : hermes_calls(calls));
  }
}

}  // namespace plait::text::history
