#include "speculation/suffix_statistics.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/units.h"

namespace plait::speculation {
namespace {

using scheduler::Sequence;

// Each slot's index may hold this many tokens, and they share room for twice the KV cache besides.
// A text that finds too little room is indexed from its end.
constexpr int kOwnIndexTokens = 256;
constexpr int kMinHistoryTokens = 1 << 12;
constexpr int kMaxHistoryTokens = 1 << 20;
constexpr std::int64_t kPredictionBytes = 2 * kKiB;

constexpr int kLongestMatch = 32;
constexpr int kTokensPastMismatch = 8;  // So many are compared further back than a match reaches.
constexpr int kMinCopyLength = 3;
constexpr int kMaxGap = 12;  // An edit may add or drop this many tokens.
constexpr int kMaxTokensFollowed = 80;

// A match's weight is a product of these. They were fitted by maximum likelihood to answers of
// bench/speculation.py. Acceptance corrects for what differs with other models and texts.
// The index of the first is the bit width of the match's length.
constexpr std::array<float, 7> kLengthWeights = {0.01F, 0.2F, 1.2F, 3, 6, 25, 35};
constexpr float kWeightPerFurtherToken = 1.25F;
constexpr float kOwnAnswerWeight = 0.5F;
constexpr float kHistoryWeight = 0.3F;
constexpr float kCursorWeight = 1.75F;    // The copy goes on.
constexpr float kSubstitutionWeight = 8;  // It goes on as if tokens had been replaced one for one.
constexpr float kResumptionWeight = 5;    // It goes on nearby.

int history_tokens(const SuffixStatistics::Sizes& sizes) {
  const auto wanted = std::clamp<std::int64_t>(std::int64_t{4} * sizes.cache_tokens,
                                               kMinHistoryTokens, kMaxHistoryTokens);
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(wanted)));
}

std::int64_t shared_index_tokens(const SuffixStatistics::Sizes& sizes) {
  return std::int64_t{2} * sizes.cache_tokens;
}

int borrowed_tokens(const SuffixIndex& index) {
  return std::max(index.capacity() - kOwnIndexTokens, 0);
}

// It is 1 for a place that the cursor says nothing about.
float weight_from_cursor(const SuffixStatistics::Cursor& cursor, std::int64_t place, int length) {
  const std::int64_t ahead = place - *cursor.place;
  if (ahead == cursor.gap) return cursor.gap == 0 ? kCursorWeight : kSubstitutionWeight;
  return cursor.gap > 0 && length > 0 && ahead > 0 && ahead <= kMaxGap ? kResumptionWeight : 1;
}

}  // namespace

SuffixStatistics::Cursor SuffixStatistics::Cursor::after(TokenId token,
                                                         std::span<const Match> matches) const {
  const Match* best = nullptr;
  for (const Match& match : matches) {
    if (match.token != token || !match.is_copy) continue;
    if (best == nullptr || match.weight > best->weight) best = &match;
  }
  if (best != nullptr) return {best->place + 1, best->is_in_history, 0};
  return gap < kMaxGap ? Cursor{place, is_in_history, gap + 1} : Cursor();
}

SuffixStatistics::SuffixStatistics(const Sizes& sizes)
    : texts_(sizes.slots), spare_tokens_(shared_index_tokens(sizes)) {
  if (sizes.keeps_answers) history_.emplace(history_tokens(sizes));
}

std::int64_t SuffixStatistics::memory_bytes(const Sizes& sizes) {
  const std::int64_t indexed =
      std::int64_t{sizes.slots} * kOwnIndexTokens + shared_index_tokens(sizes);
  return indexed * SuffixIndex::kBytesPerToken + sizes.slots * kPredictionBytes +
         (sizes.keeps_answers ? AnswerHistory::memory_bytes(history_tokens(sizes)) : 0);
}

void SuffixStatistics::remember(const Sequence& sequence) {
  if (history_) history_->add(sequence);
}

void SuffixStatistics::forget(int slot) {
  spare_tokens_ += borrowed_tokens(texts_[slot].index);
  texts_[slot] = {};
}

// An index is made anew whenever it can double, so that takes constant time for each token.
void SuffixStatistics::grow_index(const Sequence& sequence) {
  SuffixIndex& index = texts_[sequence.slot].index;
  if (sequence.known() <= index.capacity()) return;
  spare_tokens_ += borrowed_tokens(index);
  const auto capacity = static_cast<int>(std::min(
      std::bit_ceil(static_cast<std::uint64_t>(std::max(sequence.known(), kOwnIndexTokens))),
      std::bit_floor(static_cast<std::uint64_t>(spare_tokens_ + kOwnIndexTokens))));
  if (capacity > index.capacity()) {
    index = {};
    index = {capacity, std::max(sequence.known() - capacity, 0)};
  }
  spare_tokens_ -= borrowed_tokens(index);
}

const SuffixStatistics::Prediction& SuffixStatistics::read(const Sequence& sequence) {
  Text& text = texts_[sequence.slot];
  if (text.index.capacity() == 0) text.history_key = AnswerHistory::key_of(sequence);
  // The cursor follows the answer, but only its end if that has gone on unseen for long.
  const auto seen = static_cast<int>(text.index.end());
  const int first_followed =
      std::max({seen + 1, sequence.prompt_length, sequence.known() - kMaxTokensFollowed});
  if (first_followed > seen + 1) text.next = {};
  grow_index(sequence);
  const std::span<const TokenId> tokens = sequence.tokens;
  for (auto length = text.index.end() + 1; length <= sequence.known(); ++length) {
    text.index.push(tokens.first(length), 0);
    if (length < first_followed) continue;
    text.next.cursor = text.next.cursor.after(tokens[length - 1], text.next.matches);
    predict(sequence, {}, text.next);
  }
  return text.next;
}

void SuffixStatistics::predict(const Sequence& sequence, std::span<const TokenId> drafts,
                               Prediction& prediction) {
  const auto known = std::span(sequence.tokens).first(texts_[sequence.slot].index.end());
  const auto tail = known.last(std::min<size_t>(known.size(), kLongestMatch + kTokensPastMismatch));
  suffix_.assign(tail.begin(), tail.end());
  suffix_.insert(suffix_.end(), drafts.begin(), drafts.end());
  prediction.matches.clear();
  add_matches(sequence, false, prediction);
  if (history_) add_matches(sequence, true, prediction);
}

void SuffixStatistics::add_matches(const Sequence& sequence, bool is_in_history,
                                   Prediction& prediction) {
  const Text& text = texts_[sequence.slot];
  const SuffixIndex& index = is_in_history ? history_->index() : text.index;
  const Cursor& cursor = prediction.cursor;
  const bool has_cursor = cursor.place && cursor.is_in_history == is_in_history;
  places_.clear();
  index.find(suffix_, is_in_history ? text.history_key : 0, places_);
  for (int ahead = 0; has_cursor && ahead <= (cursor.gap == 0 ? 0 : kMaxGap); ++ahead) {
    places_.push_back(*cursor.place + ahead);
  }
  std::ranges::sort(places_);
  places_.erase(std::unique(places_.begin(), places_.end()), places_.end());

  for (const std::int64_t place : places_) {
    const std::optional<std::int64_t> start =
        is_in_history ? history_->start_of(place, sequence) : index.begin();
    if (!start || place < *start || place >= index.end()) continue;
    const auto reach =
        static_cast<int>(std::min<std::int64_t>(place - *start, std::ssize(suffix_)));
    const auto agrees = [&](int back) { return index[place - back] == *(suffix_.end() - back); };
    int length = 0;
    while (length < std::min(reach, kLongestMatch) && agrees(length + 1)) ++length;
    const float from_cursor = has_cursor ? weight_from_cursor(cursor, place, length) : 1;
    if (length == 0 && from_cursor == 1) continue;

    float weight = from_cursor * kLengthWeights[std::bit_width(static_cast<unsigned>(length))];
    for (int back = length + 1; back <= std::min(length + kTokensPastMismatch, reach); ++back) {
      if (agrees(back)) weight *= kWeightPerFurtherToken;
    }
    weight *= is_in_history                     ? kHistoryWeight
              : place >= sequence.prompt_length ? kOwnAnswerWeight
                                                : 1;
    prediction.matches.push_back(
        {place, is_in_history, length >= kMinCopyLength || from_cursor != 1, index[place], weight});
  }
}

}  // namespace plait::speculation
