// How often drafts turn out right.
#include "speculation/acceptance.h"

namespace plait::speculation {
namespace {

// Low enough that an untried draft model must prove itself in probes before much is spent on it.
constexpr double kUntriedChance = 0.15;
constexpr double kTrialsOfLowerGrade = 2;
constexpr double kTrialsOfOtherSequences = 6;

}  // namespace

void Acceptance::record(int grade, int right, bool missed, double kept) {
  for (double& hits : hits_) hits *= kept;
  for (double& trials : trials_) trials *= kept;
  for (int draft = 0; draft < right + missed; ++draft) {
    const int counted = std::min(grade + draft, kGrades - 1);
    trials_[counted] += 1;
    hits_[counted] += draft < right;
  }
}

AcceptanceRates Acceptance::rates() const {
  AcceptanceRates result;
  for (int grade = 0; grade < kGrades; ++grade) {
    const double below = grade == 0 ? kUntriedChance : result[grade - 1];
    result[grade] = estimate(grade, below, kTrialsOfLowerGrade);
  }
  return result;
}

AcceptanceRates Acceptance::rates(const AcceptanceRates& usual) const {
  AcceptanceRates result;
  for (int grade = 0; grade < kGrades; ++grade) {
    result[grade] = estimate(grade, usual[grade], kTrialsOfOtherSequences);
  }
  return result;
}

}  // namespace plait::speculation
