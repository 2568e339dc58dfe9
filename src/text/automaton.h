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
  // Stands for the longest end of the text so far that begins one of the strings.
  using State = std::int32_t;
  static constexpr State kStart = 0;

  struct Match {
    std::int32_t bytes = 0;  // Zero if there is none.
    std::int32_t index = 0;  // Into the strings.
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
  Match longest_match(State state) const { return nodes_[state].match; }  // That ends here.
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

  State child(State parent, unsigned char byte) const;  // kStart if there is none.

  std::vector<Node> nodes_;
  std::array<State, 256> from_start_{};
};

}  // namespace plait::text
