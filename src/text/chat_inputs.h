// What a chat template is given, read from JSON: its source, and a conversation as variables.
#pragma once
#include <filesystem>
#include <span>
#include <string>

#include "text/jinja/value.h"
#include "text/marked_conversation.h"

namespace plait::text {

struct TemplateSources {
  std::optional<std::string> standard;
  std::optional<std::string> tool_use;  // Takes the standard one's place when there are tools.
};

// Neither is set if the model has no template. Throws an Error if a file is malformed.
TemplateSources read_template_sources(const std::filesystem::path& model_folder);

// Ways of presenting messages, for templates that fail on the usual one.
struct MessageStyle {
  bool empty_for_no_content = false;
  bool arguments_as_text = false;
};

jinja::Value message_values(std::span<const MarkedMessage> messages, MessageStyle style);

// Returns every variable but `messages`. Throws a RequestError if the tools or the keywords are
// malformed.
jinja::Entries request_variables(const MarkedConversation& conversation);

}  // namespace plait::text
