// Gets tokens and logprobs out of a finished batch, a bounded slice of logits at a time.
#pragma once
#include <optional>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "base/thread_pool.h"
#include "sampling/sampler.h"

namespace plait::engine {

// One use of a row of logits: to sample a token, or to give the logprob of a known one.
struct LogitsRow {
  int row;
  std::optional<int> top_logprobs;

  // With settings, a token is sampled to follow `history`. Without, `known_token` is scored.
  const sampling::Settings* settings = nullptr;
  sampling::History history;
  TokenId known_token = 0;

  std::optional<Logprobs> result;  // It stays empty if the logits make no distribution.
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
  std::vector<int> rows_;    // These rows of the batch make the current slice.
  std::vector<int> places_;  // Maps each LogitsRow of the slice to its index in `rows_`.
  std::vector<backend::TopKRequest> top_k_requests_;
};

}  // namespace plait::engine
