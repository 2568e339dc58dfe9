// What /metrics reports, in Prometheus's text format.
#pragma once
#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "engine/runtime/model_status.h"

namespace plait::server {

class Metrics {
 public:
  void count_finished(const std::string& model, const Usage& usage);
  void count_aborted(const std::string& model) { ++counts_[model].aborted; }

  // With labels, every series has its model's name. Without, only the first model is reported.
  std::string text(std::vector<engine::ModelStatus> models, bool has_labels) const;

 private:
  class Histogram {
   public:
    void observe(double seconds);
    void write(std::string_view name, const std::string& label, std::string& out) const;

   private:
    static constexpr std::array kBounds = {0.001, 0.0025, 0.005, 0.01,  0.02, 0.035, 0.05,
                                           0.075, 0.1,    0.25,  0.5,   1.0,  2.5,   5.0,
                                           10.0,  30.0,   60.0,  120.0, 300.0};
    std::array<std::int64_t, kBounds.size()> counts_up_to_bound_{};
    std::int64_t count_ = 0;
    double sum_ = 0;
  };

  struct Counts {
    std::int64_t finished = 0;
    std::int64_t aborted = 0;
    Histogram first_token;  // The time to first token (TTFT).
    Histogram per_token;    // The time per output token (TPOT), or mean inter-token latency.
    Histogram queue;
  };

  Counts counts_of(const std::string& model) const;

  std::map<std::string, Counts> counts_;
};

}  // namespace plait::server
