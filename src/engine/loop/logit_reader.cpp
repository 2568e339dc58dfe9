#include "engine/loop/logit_reader.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>

#include "sampling/device_top_k.h"

namespace plait::engine {

LogitReader::LogitReader(ThreadPool& pool, int samplers, int vocabulary, int usable_ids)
    : pool_(pool), vocabulary_(vocabulary), usable_ids_(std::min(usable_ids, vocabulary)) {
  samplers_.reserve(samplers);
  while (std::ssize(samplers_) < samplers) samplers_.emplace_back(vocabulary, usable_ids);
}

void LogitReader::read(backend::Executor& executor, int slice_rows,
                       std::span<LogitsRow> logits_rows) {
  read_slices(executor, slice_rows, logits_rows, nullptr);
}

std::span<const TokenId> LogitReader::read_and_submit(backend::Executor& executor, int slice_rows,
                                                      std::span<LogitsRow> logits_rows,
                                                      const backend::Batch& next) {
  drawn_.clear();
  read_slices(executor, slice_rows, logits_rows,
              std::ssize(logits_rows) <= slice_rows ? &next : nullptr);
  if (!drawn_.empty()) return drawn_;
  for (const LogitsRow& use : logits_rows)
    drawn_.push_back(use.result ? use.result->chosen.token : 0);
  next_ = next;
  for (TokenId& token : next_.tokens) token = drawn_[backend::drawn_token(0) - token];
  executor.submit(next_);
  return drawn_;
}

void LogitReader::read_slices(backend::Executor& executor, int slice_rows,
                              std::span<LogitsRow> logits_rows, const backend::Batch* next) {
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
    score_from_top_k(executor, slice_rows, slice);
    sample_from_top_k(executor, slice_rows, slice, next);
    finish_from_rows(executor, slice);
    logits_rows = logits_rows.subspan(slice.size());
  }
}

// Puts `requests_` to the device, and clears them. One that has no top-k gives no lists.
void LogitReader::ask(backend::Executor& executor, size_t max_at_once, const backend::Batch* next,
                      const UseList& use_list) {
  const auto requests = std::exchange(requests_, {});
  const auto askers = std::exchange(askers_, {});
  for (size_t first = 0; first < requests.size(); first += max_at_once) {
    const auto asked =
        std::span(requests).subspan(first, std::min(max_at_once, requests.size() - first));
    const auto lists = next != nullptr ? executor.top_k_and_submit(program::kLogits, asked, *next)
                                       : executor.top_k(program::kLogits, asked);
    for (size_t at = 0; at < lists.size(); ++at) use_list(askers[first + at], asked[at], lists[at]);
  }
}

void LogitReader::score_from_top_k(backend::Executor& executor, size_t max_at_once,
                                   std::span<LogitsRow> slice) {
  raw_.assign(slice.size(), {});
  for (size_t index = 0; index < slice.size(); ++index) {
    const LogitsRow& use = slice[index];
    if (use.settings != nullptr && !use.top_logprobs) continue;
    requests_.push_back(sampling::logprobs_request(places_[index], vocabulary_,
                                                   use.top_logprobs.value_or(0), use.known_token));
    askers_.push_back(index);
  }
  ask(executor, max_at_once, nullptr, [&](size_t index, const auto& /*asked*/, const auto& list) {
    if (!std::isfinite(list.log_sum_exp)) return;
    LogitsRow& use = slice[index];
    RawLogprobs& raw = raw_[index];
    raw = {list.log_sum_exp,
           sampling::top_logprobs_from(list, use.top_logprobs.value_or(0), usable_ids_)};
    if (use.settings != nullptr || !raw.top) return;
    use.result = Logprobs{{use.known_token, sampling::logprob_from(list.logit, list.log_sum_exp)},
                          std::move(*raw.top)};
  });
}

// Submits `next` and fills `drawn_` only if the device can draw for every row.
void LogitReader::sample_from_top_k(backend::Executor& executor, size_t max_at_once,
                                    std::span<LogitsRow> slice, const backend::Batch* next) {
  for (size_t index = 0; index < slice.size(); ++index) {
    const LogitsRow& use = slice[index];
    if (use.settings == nullptr || (use.top_logprobs && !raw_[index].top)) continue;
    const auto request =
        sampling::top_k_request(places_[index], usable_ids_, *use.settings, use.history);
    if (!request) continue;
    requests_.push_back(*request);
    askers_.push_back(index);
    if (!sampling::can_draw(*use.settings)) next = nullptr;
  }
  if (requests_.size() < slice.size()) next = nullptr;
  ask(executor, max_at_once, next, [&](size_t index, const auto& asked, const auto& list) {
    if (next != nullptr) drawn_.push_back(list.drawn);
    LogitsRow& use = slice[index];
    const auto token = sampling::sample_from_top_k(asked, list, *use.settings, use.history);
    if (!token) return;
    use.result = Logprobs{.chosen = {*token, 0}};
    if (!use.top_logprobs) return;
    const float logit =
        std::ranges::find(list.candidates, *token, &backend::Candidate::token)->logit;
    use.result->chosen.logprob = sampling::logprob_from(logit, *raw_[index].log_sum_exp);
    use.result->top = std::move(*raw_[index].top);
  });
}

void LogitReader::finish_from_rows(backend::Executor& executor, std::span<LogitsRow> slice) {
  unfinished_places_.clear();
  for (size_t index = 0; index < slice.size(); ++index) {
    const bool is_listed =
        !unfinished_places_.empty() && unfinished_places_.back() == places_[index];
    if (!slice[index].result && !is_listed) unfinished_places_.push_back(places_[index]);
  }
  if (unfinished_places_.empty()) return;
  const backend::Rows logits = executor.read_some(program::kLogits, unfinished_places_);
  std::atomic<size_t> next = 0;
  pool_.for_each(static_cast<int>(std::min(samplers_.size(), slice.size())), [&](int worker, int) {
    sampling::Sampler& sampler = samplers_[worker];
    for (size_t index = next++; index < slice.size(); index = next++) {
      LogitsRow& use = slice[index];
      if (use.result) continue;
      const std::span<const float> row = logits[places_[index]];
      use.result = use.settings != nullptr
                       ? sampler.sample(row, *use.settings, use.history, use.top_logprobs)
                       : sampler.score(row, use.known_token, use.top_logprobs.value_or(0));
      const std::optional<double> log_sum_exp = raw_[index].log_sum_exp;
      if (!use.result || !log_sum_exp) continue;
      const auto restate = [&](TokenLogprob& each) {
        each.logprob = sampling::logprob_from(row[each.token], *log_sum_exp);
      };
      restate(use.result->chosen);
      std::ranges::for_each(use.result->top, restate);
    }
  });
}

}  // namespace plait::engine
