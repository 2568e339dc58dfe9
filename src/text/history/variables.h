// A conversation as the variables that a chat template is given.
#pragma once
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "text/history/trace.h"
#include "text/jinja/value.h"
#include "text/marked_conversation.h"

namespace plait::text::history {

// Ways of presenting a conversation, for templates that fail on the usual one.
struct Style {
  bool null_beside_calls = false;  // This and the next are for a turn that has no content.
  bool empty_for_no_content = false;
  bool arguments_as_text = false;
  bool empty_for_no_tools = false;
};

// When a content is a list of parts, as transformers' processors give it, and not a string.
struct PartsRule {
  std::vector<std::string> roles;  // For these it always is.
  bool for_images = true;          // Otherwise their markers are written into the text.
};

// How much of a tool must reach the prompt.
enum class ToolDetail {
  outline,     // Its name and its description.
  parameters,  // Also the names and descriptions in its schema, at any depth.
};

// These two throw a RequestError if the tools or the keywords are malformed.
jinja::Entries variables_of(const MarkedConversation& conversation, Style style, ToolDetail detail,
                            const PartsRule& parts, const TemplateWords& words, Trace& trace);
Json parse_tools(const std::string& tools_json);

// Gives a discarded value if they are not JSON, as those of a call that was cut short are not.
Json parse_arguments(const ToolCall& call);

}  // namespace plait::text::history
