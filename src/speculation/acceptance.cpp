#include "speculation/acceptance.h"

namespace plait::speculation {
namespace {

// Each prior weighs as much as this many trials.
constexpr double kTrialsOfLowerGrade = 2;
constexpr double kTrialsOfOtherSequences = 6;

}  // namespace

void Acceptance::record(int grade, int right, bool missed, double decay) {
  for (double& hits : hits_) hits *= decay;
  for (double& trials : trials_) trials *= decay;
  for (int draft = 0; draft < right + missed; ++draft) {
    const int counted = std::min(grade + draft, kGrades - 1);
    trials_[counted] += 1;
    hits_[counted] += draft < right;
  }
}

AcceptanceRates Acceptance::rates(double untried) const {
  AcceptanceRates result;
  for (int grade = 0; grade < kGrades; ++grade) {
    const double below = grade == 0 ? untried : result[grade - 1];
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
