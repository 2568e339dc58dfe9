#include "text/chat_clock.h"

#include "base/digest.h"

namespace plait::text {

ChatClock::Time ChatClock::time_for(const Conversation& conversation, Time now) {
  Digest opening;
  bool is_under_way = false;
  for (const Message& message : conversation.messages) {
    is_under_way = message.role == "assistant";
    if (is_under_way) break;
    opening.add(message.content ? std::string_view(*message.content) : std::string_view());
  }
  const std::uint64_t key = opening.value();
  const std::lock_guard lock(mutex_);
  Chat& chat = chats_[key % chats_.size()];
  if (!is_under_way || chat.key != key || now - chat.last_seen > kMaxPause ||
      now - chat.began > kMaxAge) {
    chat = {key, now};
  }
  chat.last_seen = now;
  return chat.began;
}

}  // namespace plait::text
