// Gets tokens and logprobs out of a finished batch, a bounded slice of logits at a time.
#pragma once
#include <optional>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "base/thread_pool.h"
#include "sampling/sampler.h"

namespace plait::engine {

// One use of one row of logits.
struct LogitsRow {
  int row;
  std::optional<int> top_logprobs;

  const sampling::Settings* settings = nullptr;  // To draw a token after `history`...
  sampling::History history;
  TokenId known_token = 0;  // ...or, if it is null, to score this one.

  std::optional<Logprobs> result;  // Empty if the logits make no distribution.
};

class LogitReader {
 public:
  // The pool must outlive the reader. `samplers` is how many of its threads may sample at once.
  LogitReader(ThreadPool& pool, int samplers, int vocabulary, int usable_ids);

  // Fills in every result, each of which must be empty. Neighbours that have the same row share its
  // logits.
  void read(backend::Executor& executor, int slice_rows, std::span<LogitsRow> logits_rows);

 private:
  bool sample_from_top_k(backend::Executor& executor, size_t max_at_once,
                         std::span<LogitsRow> logits_rows);
  void sample(const backend::Rows& logits, std::span<LogitsRow> logits_rows);

  ThreadPool& pool_;
  int usable_ids_;
  std::vector<sampling::Sampler> samplers_;
  std::vector<int> rows_;    // Of the current slice.
  std::vector<int> places_;  // Of each of its logits_rows in `rows_`.
  std::vector<backend::TopKRequest> top_k_requests_;
};

}  // namespace plait::engine
