#include "scheduler/cost_model.h"

#include <algorithm>
#include <cmath>

namespace plait::scheduler {
namespace {

// The first guess is a model of a billion parameters on two slow cores.
constexpr std::array<double, Work::kTermCount> kFirstUnitSeconds = {3e-2, 1e-2, 2e-3, 3e-6, 2e-6};

// These are variances of logarithms. The machine's variances move all unit costs together, and a
// term's moves one. Drift is added with each step.
constexpr double kFirstMachineVariance = 4;
constexpr double kFirstTermVariance = 1;
constexpr double kMachineDrift = 0.05 * 0.05;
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
  if (!(seconds > 0)) return;  // The clock was too coarse to time the step.
  const Forecast expected = forecast(work);
  const double innovation = std::log(seconds / expected.seconds);
  for (int term = 0; term < Work::kTermCount; ++term) {
    const double gain = expected.covariance[term] / (expected.variance + kTimingNoise);
    unit_seconds_[term] =
        std::clamp(unit_seconds_[term] * std::exp(gain * innovation), kMinSeconds, kMaxSeconds);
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
  // The margin is one standard deviation, less the timing noise that no observation removes.
  const double deviation = std::sqrt(std::max(expected.variance - kTimingNoise / 2, 0.0));
  return expected.seconds * std::exp(deviation);
}

CostModel::Forecast CostModel::forecast(const Work& work) const {
  Forecast result{.seconds = expected_seconds(work), .covariance = {}, .variance = 0};
  Vector fractions;
  for (int term = 0; term < Work::kTermCount; ++term) {
    fractions[term] = unit_seconds_[term] * work.amounts[term] / result.seconds;
  }
  for (int term = 0; term < Work::kTermCount; ++term) {
    for (int other = 0; other < Work::kTermCount; ++other) {
      result.covariance[term] += covariance_[term][other] * fractions[other];
    }
    result.variance += result.covariance[term] * fractions[term];
  }
  return result;
}

}  // namespace plait::scheduler
