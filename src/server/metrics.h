// What /metrics reports, in Prometheus's text format.
#pragma once
#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "plait/engine.h"

namespace plait::server {

class Metrics {
 public:
  void count_finished(const Usage& usage);
  void count_aborted() { ++aborted_; }

  std::string text(const EngineStats& stats) const;

 private:
  class Histogram {
   public:
    void observe(double seconds);
    void write(std::string_view name, std::string_view help, std::string& out) const;

   private:
    static constexpr std::array kBounds = {0.001, 0.0025, 0.005, 0.01,  0.02, 0.035, 0.05,
                                           0.075, 0.1,    0.25,  0.5,   1.0,  2.5,   5.0,
                                           10.0,  30.0,   60.0,  120.0, 300.0};
    std::array<std::int64_t, kBounds.size()> counts_up_to_bound_{};
    std::int64_t count_ = 0;
    double sum_ = 0;
  };

  std::int64_t finished_ = 0;
  std::int64_t aborted_ = 0;
  Histogram first_token_;  // The time to first token (TTFT).
  Histogram per_token_;    // The time per output token (TPOT), or mean inter-token latency.
  Histogram queue_;
};

}  // namespace plait::server
