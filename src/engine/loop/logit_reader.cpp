#include "engine/loop/logit_reader.h"

#include <atomic>

#include "sampling/device_top_k.h"

namespace plait::engine {

LogitReader::LogitReader(ThreadPool& pool, int samplers, int vocabulary, int usable_ids)
    : pool_(pool), usable_ids_(std::min(usable_ids, vocabulary)) {
  samplers_.reserve(samplers);
  while (std::ssize(samplers_) < samplers) samplers_.emplace_back(vocabulary, usable_ids);
}

void LogitReader::read(backend::Executor& executor, int slice_rows,
                       std::span<LogitsRow> logits_rows) {
  while (!logits_rows.empty()) {
    rows_.clear();
    places_.clear();
    for (const LogitsRow& use : logits_rows) {
      if (rows_.empty() || rows_.back() != use.row) {
        if (std::ssize(rows_) == slice_rows) break;
        rows_.push_back(use.row);
      }
      places_.push_back(static_cast<int>(rows_.size()) - 1);
    }
    executor.pick(rows_);
    const std::span<LogitsRow> slice = logits_rows.first(places_.size());
    if (!sample_from_top_k(executor, slice_rows, slice)) {
      sample(executor.read(program::kLogits), slice);
    }
    logits_rows = logits_rows.subspan(slice.size());
  }
}

// Tries to sample from the device's top-k candidates, and returns whether that gave every result.
// Rows are copied from the device all together, so if one is sure to be needed, this does nothing.
bool LogitReader::sample_from_top_k(backend::Executor& executor, size_t max_at_once,
                                    std::span<LogitsRow> logits_rows) {
  top_k_requests_.clear();
  for (const LogitsRow& use : logits_rows) {
    if (use.settings == nullptr || use.top_logprobs) return false;
    const auto request = sampling::top_k_request(places_[top_k_requests_.size()], usable_ids_,
                                                 *use.settings, use.history);
    if (!request) return false;
    top_k_requests_.push_back(*request);
  }
  bool has_all = true;
  for (size_t first = 0; first < logits_rows.size(); first += max_at_once) {
    const auto asked = std::span(top_k_requests_)
                           .subspan(first, std::min(max_at_once, logits_rows.size() - first));
    const auto lists = executor.top_k(program::kLogits, asked);
    if (lists.empty()) return false;
    for (size_t index = 0; index < lists.size(); ++index) {
      LogitsRow& use = logits_rows[first + index];
      const auto token =
          sampling::sample_from_top_k(asked[index], lists[index], *use.settings, use.history);
      if (token) use.result = Logprobs{.chosen = {*token, 0}};
      has_all &= token.has_value();
    }
  }
  return has_all;
}

void LogitReader::sample(const backend::Rows& logits, std::span<LogitsRow> logits_rows) {
  std::atomic<size_t> next = 0;
  pool_.for_each(
      static_cast<int>(std::min(samplers_.size(), logits_rows.size())), [&](int worker, int) {
        sampling::Sampler& sampler = samplers_[worker];
        for (size_t index = next++; index < logits_rows.size(); index = next++) {
          LogitsRow& use = logits_rows[index];
          if (use.result) continue;
          const std::span<const float> row = logits[places_[index]];
          use.result = use.settings != nullptr
                           ? sampler.sample(row, *use.settings, use.history, use.top_logprobs)
                           : sampler.score(row, use.known_token, use.top_logprobs.value_or(0));
        }
      });
}

}  // namespace plait::engine
