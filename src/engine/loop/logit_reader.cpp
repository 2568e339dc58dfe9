#include "engine/loop/logit_reader.h"

#include <atomic>

#include "sampling/shortlist.h"

namespace plait::engine {

LogitReader::LogitReader(ThreadPool& pool, int samplers, int vocabulary, int usable_ids)
    : pool_(pool), usable_ids_(std::min(usable_ids, vocabulary)) {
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
    const std::span<Reading> slice = readings.first(places_.size());
    if (!draw_from_shortlists(executor, slice_rows, slice)) {
      sample(executor.read(program::kLogits), slice);
    }
    readings = readings.subspan(slice.size());
  }
}

// Returns whether that gave every result. Rows are read all together, so if one reading is sure to
// need its row, no list is asked for.
bool LogitReader::draw_from_shortlists(backend::Executor& executor, size_t most_at_once,
                                       std::span<Reading> readings) {
  nominations_.clear();
  for (const Reading& reading : readings) {
    if (reading.settings == nullptr || reading.top_logprobs) return false;
    const auto nomination = sampling::nominate(places_[nominations_.size()], usable_ids_,
                                               *reading.settings, reading.history);
    if (!nomination) return false;
    nominations_.push_back(*nomination);
  }
  bool has_all = true;
  for (size_t first = 0; first < readings.size(); first += most_at_once) {
    const auto asked =
        std::span(nominations_).subspan(first, std::min(most_at_once, readings.size() - first));
    const auto lists = executor.shortlist(program::kLogits, asked);
    if (lists.empty()) return false;
    for (size_t index = 0; index < lists.size(); ++index) {
      Reading& reading = readings[first + index];
      const auto token =
          sampling::settle(asked[index], lists[index], *reading.settings, reading.history);
      if (token) reading.result = Logprobs{.chosen = {*token, 0}};
      has_all &= token.has_value();
    }
  }
  return has_all;
}

void LogitReader::sample(const backend::Rows& logits, std::span<Reading> readings) {
  std::atomic<size_t> next = 0;
  pool_.for_each(
      static_cast<int>(std::min(samplers_.size(), readings.size())), [&](int worker, int) {
        sampling::Sampler& sampler = samplers_[worker];
        for (size_t index = next++; index < readings.size(); index = next++) {
          Reading& reading = readings[index];
          if (reading.result) continue;
          const std::span<const float> row = logits[places_[index]];
          reading.result =
              reading.settings != nullptr
                  ? sampler.sample(row, *reading.settings, reading.history, reading.top_logprobs)
                  : sampler.score(row, reading.known_token, reading.top_logprobs.value_or(0));
        }
      });
}

}  // namespace plait::engine
