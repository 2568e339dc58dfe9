// Finds the tokens that a parser state can read. The work can stop and go on at any point.
#pragma once
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "grammar/parser.h"
#include "grammar/vocabulary.h"

namespace plait::grammar {

// It is a bitmask, or a sorted list where that is smaller.
class TokenSet {
 public:
  explicit TokenSet(std::span<const std::uint32_t> mask);

  bool contains(TokenId id) const;
  void write(std::span<std::uint32_t> mask) const;
  std::int64_t memory_bytes() const { return 4 * std::ssize(values_) + 128; }

 private:
  bool is_list_;
  std::vector<std::uint32_t> values_;
};

// Asks how long a run of a slice's characters a state can read, by a breadth-first search through
// the product of the parser and the slice's alphabet.
class SliceProbe {
 public:
  enum class Verdict {
    pending,
    uniform,  // It reads every run of up to length() characters, and no longer token of the slice.
    mixed,    // The tokens have to be tried one by one.
  };

  SliceProbe(const SliceAlphabet& alphabet, StateId state);

  Verdict run(Parser& parser, Work& work_left);
  int length() const { return length_; }
  void list_roots(std::vector<StateId*>& roots);

 private:
  bool visit(Parser& parser, StateId target, int phase);
  Verdict end_character();

  const SliceAlphabet* alphabet_;
  // The states by phase, for the character under way. The last entry is for after that character.
  std::array<std::vector<StateId>, SliceAlphabet::kPhases + 1> states_;
  int length_ = 0;
  int weight_ = 0;  // Of the states that this character has led to.
  bool some_live_ = false;
  bool some_dead_ = false;
  // The transition to take next.
  int phase_ = 0;
  size_t state_ = 0;
  size_t edge_ = 0;
  int byte_ = 0;
};

// It takes the widest slice that is uniform as a whole, and walks the tries of the other tokens.
class MaskBuilder {
 public:
  enum class Status { pending, done, too_costly };

  MaskBuilder(const Vocabulary& vocabulary, StateId state);

  // Goes on until `work_left` is spent. Whether it ends as too_costly depends only on what the
  // state stands for.
  Status run(Parser& parser, Work& work_left);
  std::span<const std::uint32_t> mask() const {
    return std::span(mask_).first(vocabulary_.mask_words());
  }

  // Lets go of the states that it can compute again, and lists the others.
  void list_roots(std::vector<StateId*>& roots);

 private:
  void probe_slices(Parser& parser, Work& work_left);
  bool restore_path(Parser& parser, int depth, Work& work_left);
  Status walk(Parser& parser, Work& work_left);

  const Vocabulary& vocabulary_;
  std::vector<std::uint32_t> mask_;  // An extra word takes the bit of nodes without a token.
  int slice_;                        // The one being probed, or -1 once the walk has begun.
  SliceProbe probe_;
  std::int32_t node_ = 0;
  std::vector<StateId> path_states_;  // By depth: the state before the byte at that depth.
  std::vector<std::uint8_t> path_bytes_;
  std::int64_t weight_left_;
};

}  // namespace plait::grammar
