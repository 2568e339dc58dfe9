// Chooses the draft lengths that give a step the most tokens per second.
#pragma once
#include <span>

#include "speculation/acceptance.h"
#include "speculation/drafter.h"

namespace plait::speculation {

struct Candidate {
  const Sequence* sequence = nullptr;
  Outlook outlook;
  AcceptanceRates rates;
  double seconds_per_draft = 0;  // To draft it and to verify it.

  int length = 0;    // The choice.
  double reach = 1;  // The chance that all `length` drafts are right.
};

struct PlainStep {
  int tokens;
  double seconds;
  int spare_rows;
};

// Sets every length. `pass_seconds` is paid for each draft of the longest proposal. Returns the
// seconds that are expected to be saved, against making as many tokens with plain steps.
double choose_lengths(std::span<Candidate> candidates, const PlainStep& plain, double pass_seconds);

}  // namespace plait::speculation
