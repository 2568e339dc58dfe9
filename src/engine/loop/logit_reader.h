// Gets tokens and logprobs out of a finished batch, a bounded slice of logits at a time.
#pragma once
#include <functional>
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

  // Does the same for rows that all sample, and submits `next` as early as it can: before the
  // results are known, if the device can draw the tokens itself. In `next`, drawn_token(i) is the
  // token of row i. Returns those tokens as they were run, which may differ from the results.
  std::span<const TokenId> read_and_submit(backend::Executor& executor, int slice_rows,
                                           std::span<LogitsRow> logits_rows,
                                           const backend::Batch& next);

 private:
  // What the device has said of a row's own distribution.
  struct RawLogprobs {
    std::optional<double> log_sum_exp;
    std::optional<std::vector<TokenLogprob>> top;
  };

  using UseList = std::function<void(size_t index, const backend::TopKRequest& asked,
                                     const backend::TopK& list)>;

  void read_slices(backend::Executor& executor, int slice_rows, std::span<LogitsRow> logits_rows,
                   const backend::Batch* next);
  void ask(backend::Executor& executor, size_t max_at_once, const backend::Batch* next,
           const UseList& use_list);
  void score_from_top_k(backend::Executor& executor, size_t max_at_once,
                        std::span<LogitsRow> slice);
  void sample_from_top_k(backend::Executor& executor, size_t max_at_once,
                         std::span<LogitsRow> slice, const backend::Batch* next);
  void finish_from_rows(backend::Executor& executor, std::span<LogitsRow> slice);

  ThreadPool& pool_;
  int vocabulary_;
  int usable_ids_;
  std::vector<sampling::Sampler> samplers_;
  std::vector<int> rows_;         // These rows of the batch make the current slice.
  std::vector<int> places_;       // Maps each LogitsRow of the slice to its index in `rows_`.
  std::vector<RawLogprobs> raw_;  // Each LogitsRow of the slice has one.
  std::vector<int> unfinished_places_;
  std::vector<backend::TopKRequest> requests_;
  std::vector<size_t> askers_;  // Maps each request to its LogitsRow of the slice.
  std::vector<TokenId> drawn_;
  backend::Batch next_;
};

}  // namespace plait::engine
