// Estimates acceptance rates from the drafts that have been verified.
#pragma once
#include <algorithm>
#include <array>
#include <span>

namespace plait::speculation {

// A grade is a kind of draft, for which an acceptance rate is learned. A model's drafts are graded
// by their place, and others by the probability that their drafter gives them.
inline constexpr int kDepthGrades = 8;
inline constexpr int kChoiceGrades = 3;
inline constexpr int kProbabilityGrades = 17;
inline constexpr int kGrades = kDepthGrades + kChoiceGrades + kProbabilityGrades;

// A model's first choice, after so many drafts.
constexpr int grade_at_depth(int depth) { return std::min(depth, kDepthGrades - 1); }
// A model's second choice for the first draft is of rank 1, and so on.
constexpr int grade_of_choice(int rank) { return kDepthGrades + std::min(rank, kChoiceGrades) - 1; }
int grade_of_probability(double probability);

// The prior of a model's first draft. It is low, so that an untried draft model must prove itself
// in probes before much is spent on it.
inline constexpr double kUntriedRate = 0.15;

// For each grade, the probability that a draft is accepted, given that those before it were.
using AcceptanceRates = std::array<double, kGrades>;

// Counts of trials and acceptances. They decay exponentially, so that old evidence gives way and
// every grade gets another try. A rate is the posterior mean under a beta prior.
class Acceptance {
 public:
  void decay(double factor);
  // The first `right` of some drafts were accepted, and the next was rejected if `missed`.
  void record(std::span<const int> grades, int right, bool missed);

  // Use this on the counts of all sequences.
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
