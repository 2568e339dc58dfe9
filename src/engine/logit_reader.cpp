#include "engine/logit_reader.h"

#include <atomic>

namespace plait::engine {

LogitReader::LogitReader(ThreadPool& pool, int samplers, int vocabulary, int usable_ids)
    : pool_(pool) {
  samplers_.reserve(samplers);
  while (std::ssize(samplers_) < samplers) samplers_.emplace_back(vocabulary, usable_ids);
}

void LogitReader::read(backend::Executor& executor, int slice_rows, std::span<Reading> readings) {
  while (!readings.empty()) {
    rows_.clear();
    places_.clear();
    for (const Reading& reading : readings) {
      if (rows_.empty() || rows_.back() != reading.row) {
        if (std::ssize(rows_) == slice_rows) break;
        rows_.push_back(reading.row);
      }
      places_.push_back(static_cast<int>(rows_.size()) - 1);
    }
    executor.pick(rows_);
    sample(executor.read(program::kLogits), readings.first(places_.size()));
    readings = readings.subspan(places_.size());
  }
}

void LogitReader::sample(const backend::Rows& logits, std::span<Reading> readings) {
  std::atomic<size_t> next = 0;
  pool_.for_each(
      static_cast<int>(std::min(samplers_.size(), readings.size())), [&](int worker, int) {
        sampling::Sampler& sampler = samplers_[worker];
        for (size_t index = next++; index < readings.size(); index = next++) {
          Reading& reading = readings[index];
          const std::span<const float> row = logits[places_[index]];
          reading.result =
              reading.settings != nullptr
                  ? sampler.sample(row, *reading.settings, reading.history, reading.top_logprobs)
                  : sampler.score(row, reading.known_token, reading.top_logprobs.value_or(0));
        }
      });
}

}  // namespace plait::engine
