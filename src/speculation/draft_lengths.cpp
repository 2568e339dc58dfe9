#include "speculation/draft_lengths.h"

#include <algorithm>

namespace plait::speculation {
namespace {

// Acceptance rates and costs are estimates, and acting on every apparent gain would pick their
// errors.
constexpr double kCostMargin = 1.15;

// This is a greedy search for the highest goodput, which is accepted tokens per second. A draft is
// worth having if it yields tokens faster than the step does without it.
class GoodputSearch {
 public:
  GoodputSearch(const PlainStep& plain, double pass_seconds)
      : plain_(plain),
        pass_seconds_(pass_seconds),
        tokens_(plain.tokens),
        seconds_(plain.seconds),
        rows_(plain.spare_rows),
        branches_(plain.spare_branches) {}

  double saved_seconds() const { return tokens_ * plain_.seconds / plain_.tokens - seconds_; }

  // Each draft is less likely to be accepted than the one before, so the trunks grow by one in each
  // pass. Returns whether the pass pays.
  bool add_pass(std::span<Candidate> candidates) {
    const double rate = min_rate();
    const auto for_each_worthwhile = [&](auto action) {
      int rows_left = rows_;
      for (Candidate& candidate : candidates) {
        if (rows_left == 0 || candidate.length < passes_ ||
            candidate.outlook.max_length(0) <= passes_) {
          continue;
        }
        const double reach = candidate.reach * candidate.rate(0, passes_);
        if (reach <= rate * candidate.seconds_per_draft) continue;
        --rows_left;
        action(candidate, reach);
      }
    };

    double more_tokens = 0;
    double more_seconds = pass_seconds_;
    for_each_worthwhile([&](const Candidate& candidate, double reach) {
      more_tokens += reach;
      more_seconds += candidate.seconds_per_draft;
    });
    if (more_tokens <= rate * more_seconds) return false;
    for_each_worthwhile([&](Candidate& candidate, double reach) {
      ++candidate.length;
      candidate.reach = reach;
      --rows_;
    });
    tokens_ += more_tokens;
    seconds_ += more_seconds;
    return ++passes_ < kMaxAdaptiveDrafts;
  }

  // A branch must pay for its fork and for the drafts that it repeats. Returns whether it does.
  bool add_branch(Candidate& candidate, int rank) {
    const int shared = candidate.outlook.shared(rank);
    if (branches_ == 0 || shared >= candidate.length) return false;
    double reach = 1;
    for (int depth = 0; depth < shared; ++depth) reach *= candidate.rate(0, depth);

    const double rate = min_rate();
    const int max_length = std::min(candidate.outlook.max_length(rank), rows_ - 1);
    double more_tokens = 0;
    double more_seconds = candidate.seconds_per_fork + shared * candidate.seconds_per_draft;
    int length = shared;
    for (; length < max_length; ++length) {
      reach *= candidate.rate(rank, length);
      const double seconds = candidate.seconds_per_draft + (length < passes_ ? 0 : pass_seconds_);
      if (reach <= rate * seconds) break;
      more_tokens += reach;
      more_seconds += seconds;
    }
    if (more_tokens <= rate * more_seconds) return false;
    candidate.branches.push_back({rank, length});
    tokens_ += more_tokens;
    seconds_ += more_seconds;
    rows_ -= 1 + length;
    --branches_;
    return true;
  }

 private:
  double min_rate() const { return kCostMargin * tokens_ / seconds_; }

  PlainStep plain_;
  double pass_seconds_;
  double tokens_;
  double seconds_;
  int rows_;
  int branches_;
  int passes_ = 0;
};

}  // namespace

double choose_lengths(std::span<Candidate> candidates, const PlainStep& plain,
                      double pass_seconds) {
  for (Candidate& candidate : candidates) {
    candidate.length = 0;
    candidate.reach = 1;
    candidate.branches.clear();
  }
  GoodputSearch search(plain, pass_seconds);
  while (search.add_pass(candidates)) continue;
  for (Candidate& candidate : candidates) {
    for (int rank = 1; rank < candidate.outlook.width; ++rank) {
      // A model makes its choices in order.
      if (!search.add_branch(candidate, rank) && candidate.outlook.paths.empty()) break;
    }
  }
  return search.saved_seconds();
}

void choose_fixed_lengths(std::span<Candidate> candidates, const PlainStep& plain, int length) {
  int rows = plain.spare_rows;
  for (Candidate& candidate : candidates) {
    candidate.length = std::min({length, candidate.outlook.max_length(0), rows});
    rows -= candidate.length;
  }
  int branches = plain.spare_branches;
  for (Candidate& candidate : candidates) {
    for (int rank = 1; rank < candidate.outlook.width && branches > 0; ++rank) {
      const int drafts = std::min({length, candidate.outlook.max_length(rank), rows - 1});
      if (candidate.outlook.shared(rank) >= std::min(drafts, candidate.length)) continue;
      candidate.branches.push_back({rank, drafts});
      rows -= 1 + drafts;
      --branches;
    }
  }
}

}  // namespace plait::speculation
