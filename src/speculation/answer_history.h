// The latest answers that the engine has given, for drafting later ones.
#pragma once
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/sequence.h"
#include "speculation/suffix_index.h"

namespace plait::speculation {

// An answer serves only sequences with its cache salt and adapter. Drafts never show in an answer,
// but they do in its timing, from which another client could otherwise read it.
class AnswerHistory {
 public:
  explicit AnswerHistory(int tokens) : index_(tokens, 0) {}  // `tokens` is a power of two.
  static std::int64_t memory_bytes(int tokens);

  static std::uint64_t key_of(const scheduler::Sequence& sequence);  // It is for the index.
  const SuffixIndex& index() const { return index_; }

  // Keeps the answer with the prompt's last tokens, and drops the oldest answers to make room.
  void add(const scheduler::Sequence& sequence);

  // Where the text that has `place` begins, if the sequence may read it.
  std::optional<std::int64_t> start_of(std::int64_t place, const scheduler::Sequence& reader) const;

 private:
  struct Answer {
    std::int64_t start;
    std::int64_t end;
    std::string salt;
    int adapter;
  };

  SuffixIndex index_;
  std::deque<Answer> answers_;
  std::int64_t answer_bytes_ = 0;
};

}  // namespace plait::speculation
