// Decides which tokens run in the next step. It has no model, clock or thread.
//
// This is continuous batching (Yu et al., "Orca", 2022) with chunked prefill (Agrawal et al.,
// "Sarathi-Serve", 2024): requests join and leave between any two steps, and a long prompt is
// computed a chunk at a time, beside the sequences that decode. There are no phases. A sequence has
// known tokens and computed tokens, and prefill, decode, draft verification and recomputation all
// move the second count towards the first. docs/scheduling.md walks through a step.
#pragma once
#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/types.h"
#include "kv/cache.h"
#include "program/program.h"
#include "scheduler/cost_model.h"
#include "scheduler/fair_queue.h"
#include "scheduler/image_cache.h"
#include "scheduler/sequence.h"
#include "scheduler/step.h"

namespace plait::scheduler {

struct Limits {
  int step_tokens;    // The rows of one batch, of every kind together.
  int max_sequences;  // Each needs a row, so no more than `step_tokens` run at once.
  int context_tokens;
  int pages;                  // See kv::pool_pages().
  bool prefix_cache = true;   // Without it, only a request's own samples share pages.
  double step_seconds = 0.3;  // Prefill may make a step this long while others decode.
  int states = 0;  // A recurrent model needs one for each sequence. Any more hold snapshots.
  // Set it if a store, such as a disk, backs the prefix cache. It is told of each prefix that is
  // worth keeping: a complete prompt, and all that a sequence has when it leaves its slot. Also, a
  // sequence that the store could help is `is_restoring` from its admission until end_restore().
  std::function<void(const kv::PrefixKey& key, std::span<const TokenId> tokens)> on_prefix = {};
  int branches = 0;  // The most branches of draft trees in one step, each of which is a segment.
  // It is told of each sample that ends while it runs, and must not throw.
  std::function<void(const Sequence& sequence)> on_end = {};
  ImageCache::Capacity image_rows = {};
  int min_step = 1;  // The longest two-way run. See batch_rows().
};

// The most rows in a batch. A two-way run is never cut, so a step that has one may pass
// Limits::step_tokens, and then has besides only a row for each sequence that decodes.
inline int batch_rows(int step_tokens, int max_sequences, int min_step) {
  return std::max(step_tokens, std::min(max_sequences, step_tokens) - 1 + min_step);
}

// What the scheduler needs to know of a request.
struct RequestSpec {
  std::vector<TokenId> prompt;
  int sample_count = 1;
  // Each sample gets this many tokens, which may be 0, unless it reaches longest_sample() first.
  int max_tokens = std::numeric_limits<int>::max();
  bool score_prompt = false;
  std::string cache_salt;
  std::optional<std::uint64_t> client;  // Requests with the same one count as one in the FairQueue.
  // A request whose prompt another scheduler completed resumes from these. Each sample has its
  // tokens so far, or nothing if it has ended. A new request has no entries.
  std::vector<std::optional<std::vector<TokenId>>> answers;
  std::vector<int> cache_breakpoints;  // See kv::Cache::skip_cached().
  int adapter = backend::kNoAdapter;
  std::vector<kv::ImageRun> images = {};
};

// An image for the vision tower, and a request that has it.
struct ImageJob {
  std::weak_ptr<ImageRows> rows;  // It expires once no request wants it.
  RequestId request;
  int image;  // As kv::ImageRun::image.
};

// What became of a committed token.
enum class Outcome {
  next_step,  // The sample goes on in a later step, or in the rows of a branch.
  next_row,   // The token equals the draft, so the next row is valid too.
  length,     // The sample has no room for another token, and has ended.
};

struct Counters {
  int requests_running = 0;  // These have at least one running sample.
  int requests_waiting = 0;
  int pages_in_use = 0;  // Pages that are only cached do not count.
  int states_in_use = 0;
  std::int64_t preemptions = 0;      // Running sequences outgrew the pool.
  std::int64_t reclaimed_slots = 0;  // A client gave up a borrowed slot for another's turn.
  std::int64_t prompt_tokens = 0;    // Each prompt counts once, when it is complete.
  std::int64_t cached_tokens = 0;    // This part of prompt_tokens came from the prefix cache.
  std::int64_t generated_tokens = 0;
  std::int64_t draft_tokens = 0;  // Drafts past the token that stopped a sample do not count.
  std::int64_t accepted_draft_tokens = 0;
  std::int64_t taken_branches = 0;
  std::int64_t prompt_images = 0;
};

// The engine's loop repeats this while !idle():
//
//   const Step& step = scheduler.plan();
//   run step.batch, and wait for it;
//   read step.scores; commit() a token for each of step.samples, and finish() those that stop;
//   scheduler.complete(seconds);
//
// A batch that was planned must be run, since the prefix cache already counts on its pages. add()
// and set_blocked() may be called at any time, and finish() and cancel() unless the batch is
// running.
//
// To keep a GPU busy, the loop may also submit the batch of plan_next() before it commits.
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
  // Both free pages at once, and do nothing for what has already ended. A request ends with its
  // last sample. Only a sample that has a token can be finished.
  void finish(SampleId sample);
  void cancel(RequestId request);

  // Leaves a sample out of the steps that are planned from now on, or lets it back in. It is for a
  // sample that cannot take a token yet, as when its grammar's mask is not ready. The sample may be
  // running or waiting, and is admitted and preempted as usual. Sample 0 stands for the whole
  // request until the prompt is complete. This does nothing for a sample that has ended.
  void set_blocked(SampleId sample, bool is_blocked);

  bool idle() const { return groups_.empty(); }

  // The oldest comes first. The span lasts until a sample is admitted, is preempted or ends.
  std::span<const Sequence* const> running() const { return {running_.data(), running_.size()}; }
  // Offers guesses at what follows the sequence's tokens. The next plan() takes as many as fit.
  void offer_drafts(int slot, std::span<const TokenId> drafts);
  // Offers other guesses, after that call. They must differ from its drafts somewhere, or are
  // ignored. A branch is taken whole, and only from what all sequences' own drafts leave over.
  void offer_branch(int slot, std::span<const TokenId> drafts);

  // The scheduler must not be idle. The batch can be empty only if the oldest running sample
  // sits out, and complete() must follow even then. The step stays valid until the next
  // plan().
  const Step& plan();
  // Plans the step after this one, if that would only give the same samples their next tokens, or
  // else returns null. Call it once this step's batch is submitted, which it leaves invalid, and
  // before any commit(). The result must be submitted before that too, and run after this step.
  // Its tokens are backend::drawn_token()s, which count the step's samples.
  const backend::Batch* plan_next();
  // Says which tokens that batch was run with. The next plan() gives a step that `was_queued`,
  // unless no row is of use: a row is dropped if its sample has ended or is blocked by then, or if
  // another token was committed.
  void note_drawn(std::span<const TokenId> drawn);
  // Whether to commit from these rows, once those before them are done. It is false only for a
  // branch that the sample has not taken.
  bool is_due(const SampleRows& rows) const;
  // The sample must not have ended.
  Outcome commit(SampleId sample, TokenId token);
  // Ends the step, which took `seconds` from plan() to now, and rolls back rejected drafts.
  void complete(double seconds);

  // These four are for the store of Limits::on_prefix, between steps. With the first, a sequence
  // can be restored before the plan() that would have admitted it.
  void admit_early();
  void end_restore(int slot);
  kv::Cache& cache() { return cache_; }
  std::span<const TokenId> skippable_tokens(const Sequence& sequence) const;

  // These five are for the vision tower, between steps. The first gives the next image to encode,
  // unless none is wanted or there is no room. The job must finish or fail, unless it expires.
  std::optional<ImageJob> start_image();
  void finish_image(const ImageClaim& image, int first_row, std::vector<float> values);
  // Cancels and lists the requests that wait for the image. One may be listed more than once.
  std::vector<ImageJob> fail_image(const ImageClaim& image);
  // How long the tower may run before the next step: no longer than a chunk of prefill would.
  double seconds_for_images() const;
  // The next step leaves out as much prefill, if others decode.
  void note_image_seconds(double seconds) { image_seconds_ = seconds; }

  Counters counters() const;
  const CostModel& costs() const { return costs_; }

 private:
  struct Sample {
    Sequence* sequence = nullptr;    // It is null unless the sample is running.
    std::vector<TokenId> generated;  // A waiting sample keeps its tokens here.
    bool is_blocked = false;
    bool ended = false;
  };

  // A request's samples. Sample 0 runs alone until the prompt is complete, and then the others are
  // forked from it.
  struct SequenceGroup {
    RequestSpec request;
    FairQueue::Client* client = nullptr;
    std::vector<Sample> samples;
    int final_length = 0;
    int live_samples = 0;
    int running_samples = 0;
    bool started = false;
    int prompt_reached = 0;  // The furthest that prefill has come. Preemption does not lower it.
    int cached_tokens = 0;

    int prompt_length() const { return static_cast<int>(request.prompt.size()); }
    bool prefilled() const { return prompt_reached == prompt_length(); }
    bool scoring() const { return request.score_prompt && !prefilled(); }
    int forks() const { return request.max_tokens == 0 ? 0 : request.sample_count - 1; }
    int pending_forks() const { return prefilled() ? 0 : forks(); }
  };

  // scheduler.cpp starts and ends sequences.
  SequenceGroup& group_of(const Sequence& sequence) const { return *slot_groups_[sequence.slot]; }
  void resume(SequenceGroup& group, RequestId request);
  Sequence& assign_slot(SequenceGroup& group, SampleId sample);
  void open_tables(Sequence& sequence);
  void settle(Sequence& sequence);
  void note_prefix(const Sequence& sequence) const;
  void release_slot(Sequence& sequence);
  void end_sample(SequenceGroup& group, SampleId sample);

  // admission.cpp decides which samples run.
  int pages_wanted(const Sequence& sequence) const;
  int spare_pages() const;
  void admit();
  bool try_admit(SampleId sample, int& spare);
  bool reclaim_slot_for(SampleId sample);
  void fork_samples(RequestId request);
  void make_room();
  Sequence* choose_victim() const;
  void preempt(Sequence& sequence);

  // planning.cpp decides what they compute.
  void plan_rows();
  void skip_cached(Sequence& sequence);
  void count_skipped(const Sequence& sequence);
  bool needs_same_page(const Sequence& sequence, const Sequence& lead) const;
  Work work_of(const Sequence& sequence, int count) const;
  void schedule_rows(Sequence& sequence, int count, kv::TokenKind kind = kv::TokenKind::known);
  void list_ready();
  void schedule_drafts();
  void schedule_prefills();
  Sequence& choose_lead_prefill();
  void pass_lead(const Sequence& lead);
  bool can_step(const Sequence& sequence) const;
  bool schedule_chunk(Sequence& sequence, int max_rows, double max_seconds);
  void write_segment(const Sequence& sequence);

  // images.cpp gives the sequences their embeddings.
  void claim_images();
  void write_images(const Sequence& sequence, backend::Segment& segment);

  // branches.cpp verifies draft trees.
  void schedule_branches();
  void write_branches(Sequence& sequence);
  void take_branch(Sequence& sequence, TokenId token);
  void drop_branches(Sequence& sequence);

  // queueing.cpp plans a step ahead.
  bool only_decoding_follows() const;
  bool take_queued_step();

  program::CacheLayout layout_;
  Limits limits_;
  int longest_sample_;
  kv::Cache cache_;
  CostModel costs_;
  Counters counters_;

  RequestId next_request_ = 0;
  std::unordered_map<RequestId, SequenceGroup> groups_;
  std::vector<Sequence> slots_;
  std::vector<SequenceGroup*> slot_groups_;
  std::vector<int> free_slots_;
  std::vector<Sequence*> running_;  // It is sorted by SampleId.
  FairQueue queue_;
  std::int64_t next_prefill_ticket_ = 0;
  // Trying to admit a sample costs a lookup of its whole prompt. After a failure, this holds the
  // number of spare pages, and admit() waits for more. Any other change that could help clears it.
  std::optional<int> spare_at_refusal_;
  std::vector<RequestId> started_;  // The next step reports these.

  ImageCache image_cache_;
  // Preemption does not throw away the tower's work on an image.
  std::vector<std::pair<RequestId, ImageClaim>> preempted_claims_;
  std::int64_t next_image_ticket_ = 0;
  double image_seconds_ = 0;
  bool is_stalled_ = false;     // The last step had no rows.
  bool run_took_lead_ = false;  // A two-way run led the last step's prefills, out of its turn.

  Step step_;
  Work step_work_;
  int rows_left_ = 0;
  std::vector<Sequence*> decoding_;
  std::vector<Sequence*> prefilling_;

  backend::Batch next_batch_;
  Work next_work_;
  bool drafts_were_dropped_ = false;  // They were offered for a step that was queued already.
};

}  // namespace plait::scheduler
