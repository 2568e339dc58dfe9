// An Aho-Corasick automaton: follows many strings through a text in one pass.
#pragma once
#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace plait::text {

class Automaton {
 public:
  // A state stands for the longest suffix of the text so far that is a prefix of some string.
  using State = std::int32_t;
  static constexpr State kStart = 0;

  struct Match {
    std::int32_t bytes = 0;  // It is zero if nothing matches.
    std::int32_t index = 0;  // It says which of the strings matched.
  };

  explicit Automaton(std::span<const std::string> strings);  // Empty strings never match.

  State next(State state, char byte) const {
    const auto key = static_cast<unsigned char>(byte);
    for (; state != kStart; state = nodes_[state].fallback) {
      if (const State found = child(state, key); found != kStart) return found;
    }
    return from_start_[key];
  }

  std::int32_t depth(State state) const { return nodes_[state].depth; }
  Match longest_match(State state) const { return nodes_[state].match; }  // It ends at this state.
  std::int64_t memory_bytes() const;

 private:
  struct Node {
    State first_child = kStart;  // Children are consecutive, in the order of their bytes.
    State fallback = kStart;
    std::int32_t depth = 0;
    Match match;
    std::uint16_t children = 0;
    unsigned char byte = 0;
  };

  State child(State parent, unsigned char byte) const;  // Returns kStart if there is none.

  std::vector<Node> nodes_;
  std::array<State, 256> from_start_{};
};

}  // namespace plait::text
