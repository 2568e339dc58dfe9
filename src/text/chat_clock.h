// The time to show a chat template. Many print the date near the start of the prompt, so a chat
// under way keeps the time at which it began. Otherwise it would lose its cached prefix at
// midnight.
#pragma once
#include <array>
#include <chrono>
#include <cstdint>
#include <mutex>

#include "plait/chat.h"

namespace plait::text {

// Any thread may use it.
class ChatClock {
 public:
  using Time = std::chrono::system_clock::time_point;

  static constexpr std::chrono::hours kMaxPause{1};
  static constexpr std::chrono::hours kMaxAge{24};

  Time time_for(const Conversation& conversation, Time now);

 private:
  struct Chat {
    std::uint64_t key = 0;  // The hash of its messages before the first answer.
    Time began;
    Time last_seen;
  };

  std::mutex mutex_;
  std::array<Chat, 1024> chats_;  // A new chat may take the place of another.
};

}  // namespace plait::text
