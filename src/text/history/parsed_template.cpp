#include "text/history/parsed_template.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "text/jinja/parser.h"
#include "text/jinja/renderer.h"

namespace plait::text::history {
namespace {

// The other ways to present the conversation. Many templates fail if a turn has no content, some
// join a call's arguments to other text, and those made for tools may need a list of them.
std::vector<Style> other_styles(const MarkedConversation& conversation) {
  bool lacks_content = false;
  bool lacks_it_beside_calls = false;
  bool has_calls = false;
  bool has_only_objects = true;
  for (const MarkedMessage& message : conversation.messages) {
    lacks_content |= !message.content;
    lacks_it_beside_calls |= !message.content && !message.tool_calls.empty();
    for (const ToolCall& call : message.tool_calls) {
      has_calls = true;
      has_only_objects = has_only_objects && parse_arguments(call).is_object();
    }
  }
  std::vector<Style> styles;
  if (lacks_it_beside_calls)
    styles.push_back({.null_beside_calls = true, .empty_for_no_content = true});
  if (lacks_content) styles.push_back({.empty_for_no_content = true});
  if (conversation.tools_json.empty()) {
    styles.push_back({.empty_for_no_content = true, .empty_for_no_tools = true});
  }
  // One malformed call must not make strings of all the others.
  if (has_calls && has_only_objects) {
    styles.push_back({.empty_for_no_content = true, .arguments_as_text = true});
  }
  return styles;
}

}  // namespace

void reject_messages(std::string_view error) {
  reject("messages", "The chat template cannot render these messages: {}", error);
}

ParsedTemplate::ParsedTemplate(std::string_view source, std::map<std::string, std::string> tokens,
                               std::string_view what)
    : words_(source), tokens_(std::move(tokens)) {
  try {
    statements_ = jinja::parse(source);
  } catch (const Error& error) {
    fail("{} does not parse: {}.", what, error.what());
  }
}

Rendering ParsedTemplate::render(const MarkedConversation& conversation,
                                 const RenderOptions& options) const {
  Rendering usual = render(conversation, options, {});
  if (!usual.failed()) return usual;
  for (const Style& style : other_styles(conversation)) {
    Rendering other = render(conversation, options, style);
    if (!other.failed()) return other;
    if (!style.arguments_as_text) usual = std::move(other);  // Its error is nearer to the cause.
  }
  return usual;
}

Rendering ParsedTemplate::render(const MarkedConversation& conversation,
                                 const RenderOptions& options, Style style) const {
  const jinja::Budget budget;
  Trace trace(words_, options.hidden);
  try {
    jinja::Entries variables = variables_of(conversation, style, options.detail, words_, trace);
    // These come last, so that the request's keywords take precedence.
    for (const auto& [name, text] : tokens_) variables.emplace_back(name, text);
    MarkedText prompt = trace.finish(jinja::render(statements_, std::move(variables), options.now),
                                     options.call_opener);
    return {std::move(prompt), trace.lost_bytes()};
  } catch (const RequestError&) {
    throw;
  } catch (const Error& error) {
    if (budget.has_run_out()) reject_messages(error.what());
    return {.error = error.what()};
  }
}

}  // namespace plait::text::history
