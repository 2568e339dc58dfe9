// Learns how long a step takes from the steps that have run.
#include "scheduler/cost_model.h"

#include <algorithm>
#include <cmath>

namespace plait::scheduler {
namespace {

// A first guess: a billion parameters on two slow cores.
constexpr std::array<double, Work::kTermCount> kFirstUnitSeconds = {3e-2, 1e-2, 2e-3, 3e-6, 2e-6};

// Variances of logarithms. Those of the machine move all unit costs together.
constexpr double kFirstMachineVariance = 4;
constexpr double kFirstTermVariance = 1;
constexpr double kMachineDrift = 0.05 * 0.05;  // With each step.
constexpr double kTermDrift = 0.02 * 0.02;
constexpr double kMaxDriftedVariance = 0.25;
constexpr double kTimingNoise = 0.15 * 0.15;

constexpr double kMinSeconds = 1e-15;
constexpr double kMaxSeconds = 1e3;

}  // namespace

Work Work::segment(int first, int count, int logit_count) {
  Work work;
  work.amounts[rows] = count;
  work.amounts[logit_rows] = logit_count;
  work.amounts[positions_read] = first + count;
  work.amounts[positions_attended] = count * (first + count / 2.0);
  return work;
}

Work& Work::operator+=(const Work& other) {
  for (int term = 0; term < kTermCount; ++term) amounts[term] += other.amounts[term];
  return *this;
}

CostModel::CostModel() : unit_seconds_(kFirstUnitSeconds) {
  for (int term = 0; term < Work::kTermCount; ++term) {
    covariance_[term].fill(kFirstMachineVariance);
    covariance_[term][term] += kFirstTermVariance;
  }
}

void CostModel::observe(const Work& work, double seconds) {
  if (!(seconds > 0)) return;  // A coarse clock.
  const Forecast expected = forecast(work);
  const double surprise = std::log(seconds / expected.seconds);
  for (int term = 0; term < Work::kTermCount; ++term) {
    const double gain = expected.covariance[term] / (expected.variance + kTimingNoise);
    unit_seconds_[term] =
        std::clamp(unit_seconds_[term] * std::exp(gain * surprise), kMinSeconds, kMaxSeconds);
    for (int other = 0; other < Work::kTermCount; ++other) {
      covariance_[term][other] += kMachineDrift - gain * expected.covariance[other];
    }
    if (covariance_[term][term] < kMaxDriftedVariance) covariance_[term][term] += kTermDrift;
  }
}

double CostModel::expected_seconds(const Work& work) const {
  double seconds = 0;
  for (int term = 0; term < Work::kTermCount; ++term) {
    seconds += unit_seconds_[term] * work.amounts[term];
  }
  return seconds;
}

double CostModel::cautious_seconds(const Work& work) const {
  const Forecast expected = forecast(work);
  // The doubt that remains however much is seen is timing noise, which callers allow for.
  const double doubt = std::sqrt(std::max(expected.variance - kTimingNoise / 2, 0.0));
  return expected.seconds * std::exp(doubt);
}

CostModel::Forecast CostModel::forecast(const Work& work) const {
  Forecast result{.seconds = expected_seconds(work), .covariance = {}, .variance = 0};
  Vector shares;
  for (int term = 0; term < Work::kTermCount; ++term) {
    shares[term] = unit_seconds_[term] * work.amounts[term] / result.seconds;
  }
  for (int term = 0; term < Work::kTermCount; ++term) {
    for (int other = 0; other < Work::kTermCount; ++other) {
      result.covariance[term] += covariance_[term][other] * shares[other];
    }
    result.variance += result.covariance[term] * shares[term];
  }
  return result;
}

}  // namespace plait::scheduler
