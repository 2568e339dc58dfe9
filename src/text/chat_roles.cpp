#include "text/chat_roles.h"

#include <utility>

namespace plait::text {

std::vector<MarkedMessage> adapt_roles(std::vector<MarkedMessage> messages, RoleSupport support) {
  std::vector<MarkedMessage> result;
  std::optional<MarkedText> unplaced;  // These instructions wait for a user turn.
  bool after_developer = false;
  for (MarkedMessage& message : messages) {
    const bool was_developer = message.role == "developer" && !support.developer;
    if (was_developer) message.role = "system";
    const bool touches_developer = std::exchange(after_developer, was_developer) || was_developer;
    if (message.role == "system") {
      if (touches_developer && !result.empty() && result.back().role == "system") {
        add_paragraph(result.back().content, message.content);
        continue;
      }
      if (!support.system || (was_developer && !result.empty() && !support.later_system)) {
        add_paragraph(unplaced, message.content);
        continue;
      }
    } else if (message.role == "user" && unplaced) {
      add_paragraph(unplaced, message.content);
      message.content = std::exchange(unplaced, std::nullopt);
    }
    result.push_back(std::move(message));
  }
  if (unplaced) {
    if (result.empty() || result.back().role != "user") result.push_back({.role = "user"});
    add_paragraph(result.back().content, unplaced);
  }
  return result;
}

}  // namespace plait::text
