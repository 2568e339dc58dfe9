// Predicts a sequence's next token from what followed its suffixes before: in its own text, and in
// earlier answers.
//
// The idea is that of SuffixDecoding (Oliaro et al., 2024), but each occurrence votes with a weight
// that grows with its match, as in the match models of PAQ. So one long match outweighs many short
// ones, and a copy that an edit has interrupted is taken up again at once.
#pragma once
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "scheduler/sequence.h"
#include "speculation/answer_history.h"
#include "speculation/suffix_index.h"

namespace plait::speculation {

class SuffixStatistics {
 public:
  struct Sizes {
    int slots;
    int cache_tokens;  // The size of the KV cache, which the indexes follow.
    bool keeps_answers;
  };

  // An occurrence of a suffix, and the token that followed it. Its weight is relative to that of
  // all the tokens that no match foretells.
  struct Match {
    std::int64_t place;
    bool is_in_history;
    bool is_copy;  // If its token comes, the text is probably being copied from here.
    TokenId token;
    float weight;
  };

  // The place from which the text was last copied, and how many tokens have come since.
  struct Cursor {
    std::optional<std::int64_t> place;
    bool is_in_history = false;
    int gap = 0;

    Cursor after(TokenId token, std::span<const Match> matches) const;
  };

  struct Prediction {
    Cursor cursor;
    std::vector<Match> matches;
  };

  explicit SuffixStatistics(const Sizes& sizes);
  static std::int64_t memory_bytes(const Sizes& sizes);

  // Indexes the sequence's new tokens, and predicts the next.
  const Prediction& read(const scheduler::Sequence& sequence);
  // Lists the matches for what follows `drafts`, from the cursor after them. read() comes first.
  void predict(const scheduler::Sequence& sequence, std::span<const TokenId> drafts,
               Prediction& prediction);

  void remember(const scheduler::Sequence& sequence);
  void forget(int slot);

 private:
  struct Text {
    SuffixIndex index;  // Its places are the sequence's positions.
    std::uint64_t history_key = 0;
    Prediction next;
  };

  void grow_index(const scheduler::Sequence& sequence);
  void add_matches(const scheduler::Sequence& sequence, bool is_in_history, Prediction& prediction);

  std::vector<Text> texts_;
  std::int64_t spare_tokens_;  // The indexes may together grow by this much.
  std::optional<AnswerHistory> history_;
  std::vector<TokenId> suffix_;
  std::vector<std::int64_t> places_;
};

}  // namespace plait::speculation
