#include "speculation/answer_history.h"

#include <algorithm>
#include <functional>

#include "base/digest.h"

namespace plait::speculation {
namespace {

constexpr int kPromptTokensKept = 8;  // With them, the start of an answer can be drafted too.
// An answer's record takes this much besides its salt. All of them get a few bytes for each token.
constexpr std::int64_t kRecordBytes = 96;
constexpr std::int64_t kRecordBytesPerToken = 8;

}  // namespace

std::int64_t AnswerHistory::memory_bytes(int tokens) {
  return tokens * (SuffixIndex::kBytesPerToken + kRecordBytesPerToken);
}

std::uint64_t AnswerHistory::key_of(const scheduler::Sequence& sequence) {
  return xxh3(sequence.salt) + (std::uint64_t{1} << 32) * sequence.adapter;
}

void AnswerHistory::add(const scheduler::Sequence& sequence) {
  if (sequence.known() < sequence.prompt_length + 2) return;  // The first token is never drafted.
  const int first = std::max(
      {sequence.prompt_length - kPromptTokensKept, sequence.known() - index_.capacity(), 0});
  const auto text = std::span(sequence.tokens).subspan(first);
  answers_.push_back({index_.end(), index_.end() + std::ssize(text), std::string(sequence.salt),
                      sequence.adapter});
  answer_bytes_ += kRecordBytes + std::ssize(sequence.salt);
  const std::uint64_t key = key_of(sequence);
  for (size_t length = 1; length <= text.size(); ++length) index_.push(text.first(length), key);

  while (!answers_.empty() && (answers_.front().end <= index_.begin() ||
                               answer_bytes_ > kRecordBytesPerToken * index_.capacity())) {
    answer_bytes_ -= kRecordBytes + std::ssize(answers_.front().salt);
    answers_.pop_front();
  }
}

std::optional<std::int64_t> AnswerHistory::start_of(std::int64_t place,
                                                    const scheduler::Sequence& reader) const {
  const auto answer = std::ranges::upper_bound(answers_, place, {}, &Answer::end);
  if (answer == answers_.end() || answer->adapter != reader.adapter ||
      answer->salt != reader.salt) {
    return std::nullopt;
  }
  const std::int64_t start = std::max(answer->start, index_.begin());
  return place < start ? std::nullopt : std::optional(start);
}

}  // namespace plait::speculation
