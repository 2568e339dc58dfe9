#include "text/marked_conversation.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"

namespace plait::text {

bool MarkedMessage::operator==(const MarkedMessage& other) const {
  const auto fields = [](const MarkedMessage& of) {
    return std::tie(of.role, of.content, of.name, of.tool_call_id, of.reasoning_content);
  };
  const auto call_fields = [](const ToolCall& of) {
    return std::tie(of.id, of.name, of.arguments_json);
  };
  return fields(*this) == fields(other) &&
         std::ranges::equal(tool_calls, other.tool_calls, {}, call_fields, call_fields);
}

MarkedConversation mark_authors(const Conversation& conversation, const ImageMarker& marker) {
  MarkedConversation marked{.tools_json = conversation.tools_json,
                            .template_kwargs_json = conversation.template_kwargs_json,
                            .add_generation_prompt = conversation.add_generation_prompt,
                            .continue_final_message = conversation.continue_final_message};
  size_t images = 0;
  for (const Message& message : conversation.messages) {
    const Author author = message.role == "assistant" ? Author::assistant : Author::user;
    const auto mark = [&](const std::optional<std::string>& text) {
      return text ? std::optional(MarkedText(*text, author)) : std::nullopt;
    };
    marked.messages.push_back({message.role, mark(message.content), message.name,
                               message.tool_call_id, mark(message.reasoning_content),
                               message.tool_calls});
    if (message.images.empty()) continue;
    if (marker.token.empty())
      reject(message.images[0].image.field(), "There is no place for images.");
    marked.image_marker = marker;
    marked.messages.back().content = content_with_images(message, author, images);
    images += message.images.size();
  }
  return marked;
}

void add_paragraph(std::optional<MarkedText>& text, const std::optional<MarkedText>& more) {
  if (!more || more->text().empty()) return;
  if (text && !text->text().empty()) {
    text->append("\n\n").append(*more);
  } else {
    text = more;
  }
}

}  // namespace plait::text
