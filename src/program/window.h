// Which earlier positions a token attends to.
#pragma once
#include <algorithm>
#include <compare>

namespace plait::program {

struct Window {
  // A sliding window of this many positions, the token's own included. 0 is full attention.
  constexpr Window(int positions = 0) : size(positions) {}

  // Chunked attention: a token sees nothing before the last multiple of `positions`.
  static constexpr Window chunks(int positions) {
    Window window(positions);
    window.is_chunked = true;
    return window;
  }
  // StreamingLLM (Xiao et al., 2023): the sequence's first tokens stay in sight as attention sinks.
  static constexpr Window with_sink_tokens(int recent, int first) {
    Window window(recent);
    window.sink_tokens = first;
    return window;
  }

  constexpr int first_visible(int position) const {
    if (size == 0) return 0;
    return is_chunked ? position - position % size : std::max(position + 1 - size, 0);
  }
  // Counts the sink tokens that lie before first_visible().
  constexpr int visible_sinks(int position) const {
    return std::min(sink_tokens, first_visible(position));
  }

  auto operator<=>(const Window&) const = default;

  int size;
  bool is_chunked = false;
  int sink_tokens = 0;
};

}  // namespace plait::program
