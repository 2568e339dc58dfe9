#include "speculation/acceptance.h"

#include <cmath>

namespace plait::speculation {
namespace {

// Each prior weighs as much as this many trials.
constexpr double kTrialsOfLowerGrade = 2;
constexpr double kTrialsOfOtherSequences = 6;
constexpr double kTrialsOfStatedProbability = 16;

// A model's next choice is taken to be right in this fraction of the cases that are left.
constexpr double kNextChoiceShare = 0.35;

// Probabilities are graded in even steps of their log-odds.
constexpr int kFirstProbabilityGrade = kGrades - kProbabilityGrades;
constexpr double kLowestLogOdds = -3.5;
constexpr double kLogOddsStep = 0.5;

double probability_of(int grade) {
  return 1 / (1 + std::exp(-kLowestLogOdds - (grade - kFirstProbabilityGrade) * kLogOddsStep));
}

}  // namespace

int grade_of_probability(double probability) {
  const double steps = (std::log(probability / (1 - probability)) - kLowestLogOdds) / kLogOddsStep;
  return kFirstProbabilityGrade +
         static_cast<int>(std::lround(std::clamp(steps, 0.0, kProbabilityGrades - 1.0)));
}

void Acceptance::decay(double factor) {
  for (double& hits : hits_) hits *= factor;
  for (double& trials : trials_) trials *= factor;
}

void Acceptance::record(std::span<const int> grades, int right, bool missed) {
  for (int draft = 0; draft < right + missed; ++draft) {
    trials_[grades[draft]] += 1;
    hits_[grades[draft]] += draft < right;
  }
}

AcceptanceRates Acceptance::rates(double untried) const {
  AcceptanceRates result{};
  for (int grade = 0; grade < kDepthGrades; ++grade) {
    const double below = grade == 0 ? untried : result[grade - 1];
    result[grade] = estimate(grade, below, kTrialsOfLowerGrade);
  }
  double left = 1 - result[0];
  for (int grade = kDepthGrades; grade < kFirstProbabilityGrade; ++grade) {
    // A model whose first choice is useless has no better second one.
    const double prior = kNextChoiceShare * std::min(left, result[0]);
    result[grade] = estimate(grade, prior, kTrialsOfOtherSequences);
    left = std::max(left - result[grade], 0.0);
  }
  for (int grade = kFirstProbabilityGrade; grade < kGrades; ++grade) {
    result[grade] = estimate(grade, probability_of(grade), kTrialsOfStatedProbability);
  }
  return result;
}

AcceptanceRates Acceptance::rates(const AcceptanceRates& usual) const {
  AcceptanceRates result{};
  for (int grade = 0; grade < kGrades; ++grade) {
    const bool is_stated = grade >= kFirstProbabilityGrade;
    result[grade] = estimate(grade, usual[grade],
                             is_stated ? kTrialsOfStatedProbability : kTrialsOfOtherSequences);
  }
  return result;
}

}  // namespace plait::speculation
