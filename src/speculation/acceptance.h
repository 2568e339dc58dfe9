// How often drafts turn out right.
#pragma once
#include <algorithm>
#include <array>

namespace plait::speculation {

inline constexpr int kGrades = 8;  // Higher ones count as the last.

// By grade: the chance that a draft is right, given that those before it were.
class AcceptanceRates {
 public:
  double& operator[](int grade) { return values_[std::min(grade, kGrades - 1)]; }
  double operator[](int grade) const { return values_[std::min(grade, kGrades - 1)]; }

 private:
  std::array<double, kGrades> values_{};
};

// Counts of trials that fade, so that old evidence gives way and every grade gets another try.
class Acceptance {
 public:
  // Of a proposal whose first draft has `grade`, `right` drafts were right, then one was wrong if
  // `missed`. Earlier evidence keeps the share `kept` of its weight.
  void record(int grade, int right, bool missed, double kept);

  // For a record of all sequences. A grade with little evidence is taken to be like the one below.
  AcceptanceRates rates() const;
  // For the record of one sequence, which with little evidence is taken to be like the rest.
  AcceptanceRates rates(const AcceptanceRates& usual) const;

 private:
  double estimate(int grade, double prior, double prior_trials) const {
    return (hits_[grade] + prior * prior_trials) / (trials_[grade] + prior_trials);
  }

  std::array<double, kGrades> hits_{};
  std::array<double, kGrades> trials_{};
};

}  // namespace plait::speculation
