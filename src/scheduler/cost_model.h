// Learns how long a step takes from the steps that have run.
#pragma once
#include <array>

namespace plait::scheduler {

// What a step, or a part of one, is made of.
struct Work {
  enum Term { steps, rows, logit_rows, positions_read, positions_attended, kTermCount };

  static Work step() { return {.amounts = {1}}; }  // With no rows yet.
  // `count` rows of one sequence from position `first`, of which `logit_count` need logits.
  static Work segment(int first, int count, int logit_count);
  Work& operator+=(const Work& other);

  std::array<double, kTermCount> amounts{};
};

// A step's time is a sum of amounts times unit costs. A Kalman filter tracks the logarithms of the
// unit costs, which keeps them positive, lets a long run of decoding leave what is known about
// prefill alone, and says how far a prediction can be trusted.
class CostModel {
 public:
  CostModel();

  void observe(const Work& work, double seconds);
  double expected_seconds(const Work& work) const;
  // Longer than expected, by more the less such work has been seen.
  double cautious_seconds(const Work& work) const;

 private:
  using Vector = std::array<double, Work::kTermCount>;

  struct Forecast {
    double seconds;
    Vector covariance;  // Of the logarithm of `seconds` with that of each unit cost.
    double variance;    // Of the logarithm of `seconds`.
  };

  Forecast forecast(const Work& work) const;

  Vector unit_seconds_;
  std::array<Vector, Work::kTermCount> covariance_{};
};

}  // namespace plait::scheduler
