// This is prompt lookup decoding, over the answer as well as the prompt. Earlier occurrences of the
// last two tokens are found through hash chains, as in an LZ77 compressor, and the one that matches
// furthest back is copied from.
#include "speculation/ngram.h"

#include <limits>

namespace plait::speculation {
namespace {

constexpr int kMinMatchLength = 2;
constexpr int kLongEnoughMatch = 12;
constexpr int kMaxOccurrencesTried = 32;
constexpr int kBucketBits = 12;

// Chains the places where each pair of tokens ends, latest first. A place is the position after
// the pair, so 0 ends a chain.
struct PairIndex {
  std::vector<int> latest;   // It has the latest place of each hash bucket.
  std::vector<int> earlier;  // It has the place before each place in its chain.
  int match = 0;             // outlook() found this place.
};

size_t bucket_at(std::span<const TokenId> tokens, int place) {
  const std::uint32_t pair = tokens[place - 2] * 0x01000193U + tokens[place - 1];
  return (pair * 0x9E3779B9U) >> (32 - kBucketBits);
}

int match_length(std::span<const TokenId> tokens, int place) {
  int length = 0;
  while (length < kLongEnoughMatch && length < place &&
         tokens[place - 1 - length] == tokens[tokens.size() - 1 - length]) {
    ++length;
  }
  return length;
}

class NgramDrafter final : public Drafter {
 public:
  explicit NgramDrafter(int slots) : indexes_(slots) {}

  double relative_cost() const override { return 1e-4; }
  bool lets_steps_queue() const override { return true; }

  void forget(int slot) override { indexes_[slot].earlier.clear(); }

  // The longer the match, the likelier what follows it, so its length is the grade.
  Outlook outlook(const Sequence& sequence) override {
    PairIndex& index = indexes_[sequence.slot];
    if (index.earlier.empty()) {
      index.latest.assign(size_t{1} << kBucketBits, 0);
      index.earlier.assign(kMinMatchLength, 0);
    }
    for (int place = static_cast<int>(index.earlier.size()); place <= sequence.known(); ++place) {
      int& latest = index.latest[bucket_at(sequence.tokens, place)];
      index.earlier.push_back(latest);
      latest = place;
    }

    int longest = 0;
    int place = index.earlier[sequence.known()];
    for (int tried = 0; place > 0 && tried < kMaxOccurrencesTried; ++tried) {
      const int length = match_length(sequence.tokens, place);
      if (length > longest) {
        longest = length;
        index.match = place;
      }
      if (length == kLongEnoughMatch) break;
      place = index.earlier[place];
    }
    if (longest < kMinMatchLength) return {};
    return {.max_drafts = std::numeric_limits<int>::max(), .grade = longest - kMinMatchLength};
  }

  void propose(std::span<Proposal> proposals) override {
    for (Proposal& proposal : proposals) {
      const Sequence& sequence = *proposal.sequence;
      const auto continuation = std::span(sequence.tokens).subspan(indexes_[sequence.slot].match);
      // A copy that runs into the end is a repetition, which goes on from its own start.
      for (int draft = 0; draft < proposal.length; ++draft) {
        proposal.tokens.push_back(continuation[draft % continuation.size()]);
      }
    }
  }

 private:
  std::vector<PairIndex> indexes_;
};

}  // namespace

std::unique_ptr<Drafter> make_ngram_drafter(int slots) {
  return std::make_unique<NgramDrafter>(slots);
}

std::int64_t ngram_memory_bytes(int slots, int tokens) {
  // A vector may be half empty.
  return ((std::int64_t{slots} << kBucketBits) + 2 * std::int64_t{tokens}) *
         std::int64_t{sizeof(int)};
}

}  // namespace plait::speculation
