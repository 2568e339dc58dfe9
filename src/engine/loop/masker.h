// Makes the grammar masks of each step, and keeps a costly grammar from slowing other requests.
//
// Before a step is planned, each constrained request may do a bounded amount of work on its masks.
// A sample whose mask is not ready then sits the step out, and its work goes on before the next.
#pragma once
#include <functional>
#include <span>
#include <vector>

#include "engine/loop/logit_reader.h"
#include "engine/loop/request_state.h"
#include "grammar/mask_cache.h"
#include "scheduler/scheduler.h"

namespace plait::engine {

class Masker {
 public:
  using FindRequest = std::function<RequestState*(scheduler::RequestId)>;  // Null if it has ended.

  // It must outlive the requests that are added to it.
  Masker(int usable_ids, int max_sequences, FindRequest find);

  void add(scheduler::RequestId id, scheduler::Scheduler& scheduler);
  void forget_requests();  // Call it when the scheduler is replaced, since ids then start again.
  // Call it before drafts are offered. `step_seconds` is how long the last batch took.
  void prepare(scheduler::Scheduler& scheduler, double step_seconds);
  // Gives each constrained row its mask, which is valid until the next call. The last of `rows` are
  // those of step.samples.
  void apply(const scheduler::Step& step, std::span<LogitsRow> rows);

 private:
  std::vector<scheduler::SampleId> samples_to_prepare(const scheduler::Scheduler& scheduler);
  bool prepare_request(std::span<scheduler::SampleId> samples, scheduler::Scheduler& scheduler);

  const FindRequest find_;
  const size_t mask_words_;
  const size_t max_sequences_;
  const grammar::Work ordinary_work_;  // It covers a walk through the whole vocabulary.
  grammar::MaskCache cache_;
  std::vector<scheduler::SampleId> arrivals_;
  std::vector<scheduler::SampleId> prepared_;  // Only these samples can be unblocked.
  size_t turn_ = 0;
  std::vector<std::uint32_t> masks_;
};

}  // namespace plait::engine
