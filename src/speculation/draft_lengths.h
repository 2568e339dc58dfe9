// Chooses the draft lengths and branches that give a step the most tokens per second.
#pragma once
#include <span>
#include <vector>

#include "speculation/acceptance.h"
#include "speculation/drafter.h"

namespace plait::speculation {

inline constexpr int kMaxAdaptiveDrafts = 63;

// A sequence that could get drafts in the next step.
struct Candidate {
  const Sequence* sequence = nullptr;
  Outlook outlook;
  AcceptanceRates rates{};
  double seconds_per_draft = 0;  // This covers both drafting and verifying.
  double seconds_per_fork = 0;   // A branch takes this before any draft.

  struct Branch {
    int rank;
    int length;  // It includes the shared drafts.
  };

  // These are the choice.
  int length = 0;    // That of the trunk.
  double reach = 1;  // The probability that all `length` drafts are accepted.
  std::vector<Branch> branches;
  bool is_probe = false;  // The drafts are only compared with the tokens that come.

  double rate(int rank, int depth) const { return rates[outlook.grade(rank, depth)]; }
};

// The next step as it would be without drafts.
struct PlainStep {
  int tokens;
  double seconds;
  int spare_rows;
  int spare_branches;
};

// Makes every choice. `pass_seconds` is paid for each draft of the longest proposal. Returns the
// seconds that are expected to be saved, against making as many tokens with plain steps.
double choose_lengths(std::span<Candidate> candidates, const PlainStep& plain, double pass_seconds);

// Gives every path `length` drafts, as far as the drafter and the step allow.
void choose_fixed_lengths(std::span<Candidate> candidates, const PlainStep& plain, int length);

}  // namespace plait::speculation
