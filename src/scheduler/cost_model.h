// Learns how long a step takes from the steps that have run.
#pragma once
#include <array>

namespace plait::scheduler {

// The amounts of each kind of work in a step, or in a part of one.
struct Work {
  enum Term { steps, rows, logit_rows, positions_read, positions_attended, kTermCount };

  static Work step() { return {.amounts = {1}}; }  // The work of a step without rows.
  // The work of `count` rows of one sequence from position `first`. `logit_count` need logits.
  static Work segment(int first, int count, int logit_count);
  Work& operator+=(const Work& other);

  std::array<double, kTermCount> amounts{};
};

// A step's time is a sum of amounts times unit costs. An extended Kalman filter tracks the
// logarithms of the unit costs. That keeps them positive, stops a long run of decoding from erasing
// what is known about prefill, and says how far a prediction can be trusted.
class CostModel {
 public:
  CostModel();

  void observe(const Work& work, double seconds);
  double expected_seconds(const Work& work) const;
  // Adds a margin to the expected time, which is largest for kinds of work that have seldom run.
  double cautious_seconds(const Work& work) const;

 private:
  using Vector = std::array<double, Work::kTermCount>;

  struct Forecast {
    double seconds;
    Vector covariance;  // The covariance of log(seconds) with the log of each unit cost.
    double variance;    // The variance of log(seconds).
  };

  Forecast forecast(const Work& work) const;

  Vector unit_seconds_;
  std::array<Vector, Work::kTermCount> covariance_{};
};

}  // namespace plait::scheduler
