// Chooses the draft lengths that give a step the most tokens per second.
#pragma once
#include <span>

#include "speculation/acceptance.h"
#include "speculation/drafter.h"

namespace plait::speculation {

// A sequence that could get drafts in the next step.
struct Candidate {
  const Sequence* sequence = nullptr;
  Outlook outlook;
  AcceptanceRates rates;
  double seconds_per_draft = 0;  // This covers both drafting and verifying.

  // choose_lengths() sets these two.
  int length = 0;
  double reach = 1;  // The probability that all `length` drafts are accepted.
};

// The next step as it would be without drafts.
struct PlainStep {
  int tokens;
  double seconds;
  int spare_rows;
};

// Sets every length. `pass_seconds` is paid for each draft of the longest proposal. Returns the
// seconds that are expected to be saved, against making as many tokens with plain steps.
double choose_lengths(std::span<Candidate> candidates, const PlainStep& plain, double pass_seconds);

}  // namespace plait::speculation
