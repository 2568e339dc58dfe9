// Rewrites system and developer messages so that a template neither drops nor refuses them.
#pragma once
#include <vector>

#include "text/marked_conversation.h"

namespace plait::text {

// What a template can show.
struct RoleSupport {
  bool developer = false;
  bool system = true;        // It shows a system message that comes first.
  bool later_system = true;  // It shows one in the middle of a conversation.
};

// A developer message becomes a system message, merged with any that it touches. One that the
// template has no place for opens the next user turn, as do system messages if it knows none.
std::vector<MarkedMessage> adapt_roles(std::vector<MarkedMessage> messages, RoleSupport support);

}  // namespace plait::text
