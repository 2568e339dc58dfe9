// A conversation on its way to the chat template. Adapting it to a template mixes plait's own text
// into its messages, so each of them is marked by author.
#pragma once
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plait/chat.h"
#include "text/content_parts.h"
#include "text/marked_text.h"

namespace plait::text {

// The fields are those of Message and Conversation. The plain strings count as the user's.
struct MarkedMessage {
  std::string role;
  std::optional<MarkedText> content;  // It has the marks of the images.
  std::optional<std::string> name;
  std::optional<std::string> tool_call_id;
  std::optional<MarkedText> reasoning_content;
  std::vector<ToolCall> tool_calls;

  bool operator==(const MarkedMessage& other) const;
};

struct MarkedConversation {
  std::vector<MarkedMessage> messages;
  std::string tools_json;
  std::string template_kwargs_json;
  bool add_generation_prompt = true;
  bool continue_final_message = false;
  ImageMarker image_marker;  // It is set if, and only if, there are images.
};

// Writes a turn's calls as its model would, for a template that cannot. What it takes from the
// calls must be marked as the user's.
using CallPrinter = std::function<MarkedText(std::span<const ToolCall>)>;

// `marker` is needed if the conversation has images. Throws RequestError.
MarkedConversation mark_authors(const Conversation& conversation, const ImageMarker& marker = {});

// Appends `more`, if it has any text, after a blank line.
void add_paragraph(std::optional<MarkedText>& text, const std::optional<MarkedText>& more);

}  // namespace plait::text
