// Decides which tokens run in the next step. Pure: no model, clock or thread.
#pragma once
#include <cstdint>
#include <limits>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/types.h"
#include "kv/cache.h"
#include "program/program.h"
#include "scheduler/cost_model.h"
#include "scheduler/sequence.h"
#include "scheduler/step.h"

namespace plait::scheduler {

struct Limits {
  int step_tokens;    // Rows in one batch, of every kind together.
  int max_sequences;  // Each needs a row, so no more than `step_tokens` run at once.
  int context_tokens;
  int pages;                  // See kv::pool_pages().
  bool prefix_cache = true;   // Without it, only a request's own samples share pages.
  double step_seconds = 0.3;  // What prefill may stretch a step to while answers are running.
  int states = 0;  // For a recurrent layout. One for each sequence; any more hold snapshots.
};

struct RequestSpec {
  std::vector<TokenId> prompt;
  int sample_count = 1;
  // For each sample. May be 0. A sample also ends at Scheduler::longest_sample().
  int max_tokens = std::numeric_limits<int>::max();
  bool score_prompt = false;
  std::string cache_salt;
};

// What became of a committed token.
enum class Outcome {
  next_step,  // The sample goes on in a later step.
  next_row,   // It equals the draft, so the next row is valid too.
  length,     // It was the last that the sample has room for. The sample has ended.
};

struct Counters {
  int requests_running = 0;  // With at least one sample running.
  int requests_waiting = 0;
  int pages_in_use = 0;  // Without those that are only cached.
  int states_in_use = 0;
  std::int64_t preemptions = 0;
  std::int64_t prompt_tokens = 0;  // Each prompt counts once, when complete.
  std::int64_t cached_tokens = 0;  // The part of prompt_tokens that came from the cache.
  std::int64_t generated_tokens = 0;
  std::int64_t draft_tokens = 0;  // Accepted or rejected: not those past a sample's stop.
  std::int64_t accepted_draft_tokens = 0;
};

// The engine's loop, while !idle():
//
//   const Step& step = scheduler.plan();
//   run step.batch, and wait for it;
//   read step.scores; commit() a token for each of step.draws, and finish() samples that stop;
//   scheduler.complete(seconds);
//
// A batch that was planned must be run, since the prefix cache already counts on it. add() may be
// called at any time; finish() and cancel() at any time but while the batch runs.
class Scheduler {
 public:
  Scheduler(const program::CacheLayout& layout, const Limits& limits);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  // The most tokens, prompt included, that one sample can have in the context and the pool. It
  // never changes, and equals kv::longest_sequence().
  int longest_sample() const { return longest_sample_; }

  // The prompt must not be empty, and must fit in longest_sample() with one more token (or with
  // none, if max_tokens is 0). Every such request finishes.
  RequestId add(RequestSpec request);
  // Both free pages at once, and do nothing if it has already ended. A request ends with its last
  // sample. Only a sample that has a token can be finished.
  void finish(SampleId sample);
  void cancel(RequestId request);

  bool idle() const { return groups_.empty(); }

  // Oldest first. Valid until the next call that is not const, other than offer_drafts().
  std::span<const Sequence* const> running() const { return {running_.data(), running_.size()}; }
  // Guesses at what follows the sequence's tokens. The next plan() takes as many as fit.
  void offer_drafts(int slot, std::span<const TokenId> drafts);

  // Must not be idle. The batch is never empty. The step stays valid until the next plan().
  const Step& plan();
  // The sample must not have ended.
  Outcome commit(SampleId sample, TokenId token);
  // Ends the step, which took `seconds` from plan() to now, and rolls back rejected drafts.
  void complete(double seconds);

  Counters counters() const;
  const CostModel& costs() const { return costs_; }

 private:
  struct Sample {
    Sequence* sequence = nullptr;    // While it runs.
    std::vector<TokenId> generated;  // While it waits.
    bool ended = false;
  };

  // Until its prompt is complete, a request runs as its sample 0 alone.
  struct SequenceGroup {
    RequestSpec request;
    std::vector<Sample> samples;
    int final_length = 0;
    int live_samples = 0;
    int running_samples = 0;
    bool started = false;
    int prompt_reached = 0;  // The furthest it has been, preemptions notwithstanding.
    int cached_tokens = 0;

    int prompt_length() const { return static_cast<int>(request.prompt.size()); }
    bool prefilled() const { return prompt_reached == prompt_length(); }
    bool scoring() const { return request.score_prompt && !prefilled(); }
    int pending_forks() const { return prefilled() ? 0 : request.sample_count - 1; }
  };

  // Entering and leaving: scheduler.cpp.
  SequenceGroup& group_of(const Sequence& sequence) const { return *slot_groups_[sequence.slot]; }
  Sequence& assign_slot(SequenceGroup& group, SampleId sample);
  void settle(Sequence& sequence);
  void release_slot(Sequence& sequence);
  void end_sample(SequenceGroup& group, SampleId sample);

  // Who runs: admission.cpp.
  int pages_wanted(const Sequence& sequence) const;
  int spare_pages() const;
  int spare_slots() const;
  void admit();
  void fork_samples(RequestId request);
  void make_room();
  void preempt(Sequence& sequence);

  // What they run: planning.cpp.
  std::span<const TokenId> skippable_tokens(const Sequence& sequence) const;
  void skip_cached(Sequence& sequence);
  void count_skipped(const Sequence& sequence);
  bool follows(const Sequence& sequence, const Sequence& leader) const;
  Work work_of(const Sequence& sequence, int count) const;
  void schedule_rows(Sequence& sequence, int count, kv::TokenKind kind = kv::TokenKind::known);
  void schedule_decodes();
  void schedule_drafts();
  void schedule_prefills();
  bool schedule_chunk(Sequence& sequence, int max_rows, double max_seconds);
  void write_segment(const Sequence& sequence);

  Limits limits_;
  int longest_sample_;
  kv::Cache cache_;
  CostModel costs_;
  Counters counters_;

  RequestId next_request_ = 0;
  std::unordered_map<RequestId, SequenceGroup> groups_;
  std::set<SampleId> waiting_;
  std::vector<Sequence> slots_;
  std::vector<SequenceGroup*> slot_groups_;
  std::vector<int> free_slots_;
  std::vector<Sequence*> running_;  // Oldest first.
  // The spare pages when the head of the queue last failed to fit, unless its rates have changed.
  int spare_at_refusal_ = -1;

  Step step_;
  Work step_work_;
  int rows_left_ = 0;
  std::vector<Sequence*> decoding_;
  std::vector<Sequence*> prefilling_;
};

}  // namespace plait::scheduler
