#include "speculation/draft_lengths.h"

namespace plait::speculation {
namespace {

constexpr int kMaxAdaptiveDrafts = 15;
// Acceptance rates and costs are estimates, and acting on every apparent gain would pick their
// errors.
constexpr double kCostMargin = 1.15;

}  // namespace

// This is a greedy search for the highest goodput, which is accepted tokens per second. A draft is
// worth having if it yields tokens faster than the step does without it. Each draft is less likely
// to be accepted than the one before, so lengths grow by one in each pass, until a pass no longer
// pays.
double choose_lengths(std::span<Candidate> candidates, const PlainStep& plain,
                      double pass_seconds) {
  for (Candidate& candidate : candidates) {
    candidate.length = 0;
    candidate.reach = 1;
  }
  double tokens = plain.tokens;
  double seconds = plain.seconds;
  int rows = plain.spare_rows;
  for (int pass = 0; pass < kMaxAdaptiveDrafts; ++pass) {
    const double min_rate = kCostMargin * tokens / seconds;
    const auto for_each_worthwhile = [&](auto action) {
      int rows_left = rows;
      for (Candidate& candidate : candidates) {
        if (rows_left == 0 || candidate.length < pass || candidate.outlook.max_drafts <= pass)
          continue;
        const double reach = candidate.reach * candidate.rates[candidate.outlook.grade + pass];
        if (reach <= min_rate * candidate.seconds_per_draft) continue;
        --rows_left;
        action(candidate, reach);
      }
    };

    double more_tokens = 0;
    double more_seconds = pass_seconds;
    for_each_worthwhile([&](const Candidate& candidate, double reach) {
      more_tokens += reach;
      more_seconds += candidate.seconds_per_draft;
    });
    if (more_tokens <= min_rate * more_seconds) break;
    for_each_worthwhile([&](Candidate& candidate, double reach) {
      ++candidate.length;
      candidate.reach = reach;
      --rows;
    });
    tokens += more_tokens;
    seconds += more_seconds;
  }
  return tokens * plain.seconds / plain.tokens - seconds;
}

}  // namespace plait::speculation
