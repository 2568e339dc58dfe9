#include "text/chat_tools.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/json.h"

namespace plait::text {
namespace {

constexpr std::string_view kBeforeTools = "You can call these functions:\n<tools>\n";
constexpr std::string_view kAfterTools = R"(</tools>

To call one, write its name and its arguments like this:
<tool_call>
{"name": "the name", "arguments": {"a parameter": "its value"}}
</tool_call>
Its result will come to you inside <tool_response> tags. If no function is needed, answer as usual.)";

bool has_part(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// `prompt` offers the function "probe" and holds a call of it.
CallSyntax syntax_seen_in(std::string_view prompt) {
  if (has_part(prompt, "to=functions.probe")) return CallSyntax::harmony;
  if (has_part(prompt, "[TOOL_CALLS]probe")) return CallSyntax::mistral;
  if (has_part(prompt, "[TOOL_CALLS]")) return CallSyntax::mistral_list;
  if (has_part(prompt, "<tool_call>")) {
    if (has_part(prompt, "<parameter=")) return CallSyntax::qwen_xml;
    if (has_part(prompt, R"("arguments")")) return CallSyntax::hermes;
  }
  if (has_part(prompt, R"({"name": "probe", "parameters":)")) return CallSyntax::llama;
  return CallSyntax::unknown;
}

Json parse_tools(const std::string& tools_json) {
  Json tools;
  try {
    tools = parse_json(tools_json, "it");
  } catch (const Error& error) {
    reject("tools", "Cannot read tools: {}", error.what());
  }
  if (!tools.is_array() ||
      !std::all_of(tools.begin(), tools.end(), [](const Json& tool) { return tool.is_object(); })) {
    reject("tools", "tools must be a JSON array of objects.");
  }
  return tools;
}

void complete_tools(std::string& tools_json) {
  Json tools = parse_tools(tools_json);
  for (Json& tool : tools) {
    if (!tool.contains("function") || !tool["function"].is_object()) continue;
    Json& function = tool["function"];
    if (function["description"].is_null()) function["description"] = "";
    if (function["parameters"].is_null()) {
      function["parameters"] = {{"type", "object"}, {"properties", Json::object()}};
    }
  }
  tools_json = dump_json(tools);
}

void teach_tools(MarkedConversation& conversation) {
  std::string list;
  for (const Json& tool : parse_tools(std::exchange(conversation.tools_json, {}))) {
    list += dump_json(tool.value("function", tool)) + '\n';
  }
  std::vector<MarkedMessage>& messages = conversation.messages;
  if (list.empty() || messages.empty()) return;
  if (messages[0].role != "system" && messages[0].role != "developer") {
    messages.insert(messages.begin(), {.role = "system"});
  }
  add_paragraph(messages[0].content,
                MarkedText().append(kBeforeTools).append(list, Author::user).append(kAfterTools));
}

// Calls become the assistant's text and results the user's, so that the two still alternate.
std::vector<MarkedMessage> with_calls_as_text(std::vector<MarkedMessage> messages) {
  std::vector<MarkedMessage> result;
  bool after_result = false;
  for (MarkedMessage& message : messages) {
    for (const ToolCall& call : std::exchange(message.tool_calls, {})) {
      MarkedText text("<tool_call>\n{\"name\": ");
      text.append(dump_json(call.name), Author::user).append(", \"arguments\": ");
      text.append(call.arguments_json, Author::user).append("}\n</tool_call>");
      add_paragraph(message.content, text);
    }
    const bool is_result = message.role == "tool";
    if (is_result) {
      MarkedText text("<tool_response>\n");
      text.append(message.content.value_or(MarkedText())).append("\n</tool_response>");
      message = {"user", std::move(text)};
    }
    if (std::exchange(after_result, is_result) && message.role == "user") {
      add_paragraph(result.back().content, message.content);
    } else {
      result.push_back(std::move(message));
    }
  }
  return result;
}

// Gives each call a turn of its own, followed by its result.
std::vector<MarkedMessage> with_calls_in_turn(std::vector<MarkedMessage> messages) {
  std::vector<MarkedMessage> result;
  for (auto turn = messages.begin(); turn != messages.end();) {
    if (turn->tool_calls.size() < 2) {
      result.push_back(std::move(*turn++));
      continue;
    }
    const auto end = std::find_if(turn + 1, messages.end(), [](const MarkedMessage& message) {
      return message.role != "tool";
    });
    std::multimap<std::string, MarkedMessage> results;
    for (auto message = turn + 1; message != end; ++message) {
      std::string id = message->tool_call_id.value_or("");
      results.emplace(std::move(id), std::move(*message));
    }
    for (ToolCall& call : std::exchange(turn->tool_calls, {})) {
      const auto own = results.lower_bound(call.id);
      const bool is_answered = own != results.end() && own->first == call.id;
      result.push_back(std::exchange(*turn, {.role = "assistant"}));
      result.back().tool_calls.push_back(std::move(call));
      if (is_answered) result.push_back(std::move(results.extract(own).mapped()));
    }
    for (auto& [id, unmatched] : results) result.push_back(std::move(unmatched));
    turn = end;
  }
  return result;
}

bool involves_tools(const MarkedConversation& conversation) {
  return !conversation.tools_json.empty() ||
         std::ranges::any_of(conversation.messages, [](const MarkedMessage& message) {
           return !message.tool_calls.empty();
         });
}

// Rewrites what the template would drop or refuse, and nothing else.
void adapt_tools(MarkedConversation& conversation, const ChatSyntax& syntax) {
  std::vector<MarkedMessage>& messages = conversation.messages;
  const bool has_tools = !conversation.tools_json.empty();
  const bool teaches = has_tools && !syntax.shows_tools;
  if (teaches) {
    teach_tools(conversation);
  } else if (has_tools && !syntax.takes_bare_tools) {
    complete_tools(conversation.tools_json);
  }

  if (teaches || !syntax.shows_calls) {
    messages = with_calls_as_text(std::move(messages));
  } else if (!syntax.shows_parallel_calls) {
    messages = with_calls_in_turn(std::move(messages));
  }
  for (MarkedMessage& message : messages) {
    if (syntax.takes_text_and_reasoning || message.tool_calls.empty()) continue;
    if (message.reasoning_content) {
      add_paragraph(message.reasoning_content, std::exchange(message.content, std::nullopt));
    }
  }
}

}  // namespace

ChatSyntax probe_syntax(const ChatTemplate& chat_template) {
  const std::string tools = R"([{"type": "function", "function": {
      "name": "probe", "description": "A test", "parameters": {"type": "object",
      "properties": {"x": {"type": "string", "description": "A text"}}, "required": ["x"]}}}])";
  const Message question{"user", "Question"};
  const auto prompt = [&](std::vector<Message> messages, const std::string& offered) {
    try {
      return chat_template.render({std::move(messages), offered});
    } catch (const RequestError&) {
      return std::string();
    }
  };
  const auto prompt_after = [&](Message turn, int calls) {
    std::vector<Message> messages = {question, std::move(turn)};
    for (int index = 0; index < calls; ++index) {
      const std::string id = fmt::format("abcdefgh{}", index);
      messages[1].tool_calls.push_back({id, "probe", fmt::format(R"({{"x": "7301{}"}})", index)});
      messages.push_back({.role = "tool", .content = "Result", .tool_call_id = id});
    }
    return prompt(std::move(messages), tools);
  };

  const std::string offer = prompt({question}, tools);
  const std::string history = prompt_after({"assistant"}, 1);
  ChatSyntax syntax{
      .thinks = chat_template.mentions("think>"),
      .shows_tools = has_part(offer, "probe"),
      .shows_calls = has_part(history, "73010"),
      .shows_parallel_calls = has_part(prompt_after({"assistant"}, 2), "73011"),
      .takes_bare_tools =
          !prompt({question}, R"([{"type": "function", "function": {"name": "probe"}}])").empty(),
      .takes_text_and_reasoning =
          history.empty() ||
          !prompt_after({.role = "assistant", .content = "A", .reasoning_content = "B"}, 1).empty(),
  };
  if (syntax.shows_tools) syntax.calls = syntax_seen_in(offer + history);
  return syntax;
}

MarkedText render_prompt(const ChatTemplate& chat_template, const ChatSyntax& syntax,
                         const Conversation& conversation) {
  MarkedConversation marked = mark_authors(conversation);
  if (involves_tools(marked)) adapt_tools(marked, syntax);
  return chat_template.render_marked(std::move(marked));
}

}  // namespace plait::text
