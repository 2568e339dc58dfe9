// What the scheduler asks of the engine: one batch, and what to do with the logits of its rows.
#pragma once
#include <compare>
#include <cstdint>
#include <span>
#include <vector>

#include "backend/backend.h"

namespace plait::scheduler {

using RequestId = std::int64_t;  // Ids count up from 0, so a lower one is older.

// One of a request's `n` answers.
struct SampleId {
  RequestId request;
  int index;

  auto operator<=>(const SampleId&) const = default;
};

// The engine samples the token at `position` from the logits of `row`, and commits it. While
// commit() returns `next_row`, it goes on with the next row and position, for at most `draft_count`
// more rows.
//
// Each branch of a draft tree has such rows too, which follow those of its trunk. They are
// committed only if Scheduler::is_due() says so by then.
struct SampleRows {
  SampleId sample;
  int row;
  int position;  // Position 0 is the prompt's first token.
  int draft_count;
  int lead = 0;  // So many drafts end at `row`. It is above 0 only for a branch.
};

// The logits of `first_row + i` give the logprob of the prompt's token at `first_position + i`.
// Every position from 1 on comes exactly once, in order.
struct ScoreRows {
  RequestId request;
  int first_row;
  int first_position;
  int count;
};

// This step completes the request's prompt. If max_tokens is 0, the request ends with the step.
struct Prefilled {
  RequestId request;
  int prompt_tokens;
  int cached_tokens;  // These came from the prefix cache.
  int images;
};

struct Step {
  backend::Batch batch;
  std::vector<int> slots;          // The slot of each segment's sequence.
  std::vector<RequestId> started;  // Requests that have left the queue for the first time.
  std::vector<ScoreRows> scores;   // Rows ascend.
  std::vector<Prefilled> prefilled;
  // Rows ascend. The first tokens of a request's samples all come from one row, so sampling must
  // leave the logits as they were.
  std::vector<SampleRows> samples;
  // The batch came from Scheduler::plan_next(), and is running already. Only its number of tokens
  // is kept here, and `slots` lists the sequences whose rows are of use.
  bool was_queued = false;
  // The batch's segments point into these two.
  std::vector<backend::ImageRun> image_runs;
  std::vector<backend::RopePosition> rope_positions;

  // The drafts that lead to the first of the rows, and then those of the others.
  std::span<const TokenId> drafts_of(const SampleRows& rows) const {
    return std::span(batch.tokens).subspan(rows.row + 1 - rows.lead, rows.lead + rows.draft_count);
  }

  void clear() {
    was_queued = false;
    batch.clear();
    slots.clear();
    started.clear();
    scores.clear();
    prefilled.clear();
    samples.clear();
    image_runs.clear();
    rope_positions.clear();
  }
};

}  // namespace plait::scheduler
