// Estimates acceptance rates from the drafts that have been verified.
#pragma once
#include <algorithm>
#include <array>

namespace plait::speculation {

// A grade is a drafter's confidence in a draft (see Outlook). Higher grades count as the last.
inline constexpr int kGrades = 8;

// The prior of grade 0. It is low, so that an untried draft model must prove itself in probes
// before much is spent on it.
inline constexpr double kUntriedRate = 0.15;

// For each grade, the probability that a draft is accepted, given that those before it were.
class AcceptanceRates {
 public:
  double& operator[](int grade) { return values_[std::min(grade, kGrades - 1)]; }
  double operator[](int grade) const { return values_[std::min(grade, kGrades - 1)]; }

 private:
  std::array<double, kGrades> values_{};
};

// Counts of trials and acceptances. They decay exponentially, so that old evidence gives way and
// every grade gets another try. A rate is the posterior mean under a beta prior.
class Acceptance {
 public:
  // Records a proposal whose first draft has `grade`. Its first `right` drafts were accepted, and
  // the next was rejected if `missed`. Earlier evidence is multiplied by `decay`.
  void record(int grade, int right, bool missed, double decay);

  // Use this on the counts of all sequences. A grade's prior is the rate of the grade below.
  AcceptanceRates rates(double untried = kUntriedRate) const;
  // Use this on the counts of one sequence. Its prior is the rate of all sequences.
  AcceptanceRates rates(const AcceptanceRates& usual) const;

 private:
  double estimate(int grade, double prior, double prior_trials) const {
    return (hits_[grade] + prior * prior_trials) / (trials_[grade] + prior_trials);
  }

  std::array<double, kGrades> hits_{};
  std::array<double, kGrades> trials_{};
};

}  // namespace plait::speculation
