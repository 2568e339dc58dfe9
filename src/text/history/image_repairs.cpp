#include "text/history/image_repairs.h"

#include <utility>

#include "text/content_parts.h"

namespace plait::text::history {

void images_to_user(Messages& messages, std::string_view role) {
  Messages result;
  MarkedText moving;
  const auto add_turn_for_them = [&] {
    if (moving.text().empty()) return;
    if (result.empty() || result.back().role != "user") result.push_back({"user"});
    std::optional<MarkedText>& content = result.back().content;
    (content ? *content : content.emplace()).append(std::exchange(moving, {}));
  };
  for (MarkedMessage& message : messages) {
    if (message.role == "assistant") add_turn_for_them();
    if (message.role == "user" && !moving.text().empty()) {
      message.content = std::exchange(moving, {}).append(message.content.value_or(MarkedText()));
    }
    const bool is_its_role = (message.role == "developer" ? "system" : message.role) == role;
    if (is_its_role && message.content && !images_in(*message.content).empty()) {
      moving.append(take_images(*message.content));
      if (role == "tool" && message.content->text().empty()) {
        message.content = MarkedText("The image follows.");
      }
      // The last answer may have to be continued, so nothing is put after it.
      if (role == "assistant" && &message == &messages.back()) add_turn_for_them();
    }
    result.push_back(std::move(message));
  }
  add_turn_for_them();
  messages = std::move(result);
}

}  // namespace plait::text::history
