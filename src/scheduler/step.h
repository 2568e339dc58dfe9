// What the scheduler asks of the engine: one batch, and what to do with its rows.
#pragma once
#include <compare>
#include <cstdint>
#include <vector>

#include "backend/backend.h"

namespace plait::scheduler {

using RequestId = std::int64_t;  // Counts up from 0, so lower is older.

struct SampleId {
  RequestId request;
  int index;

  auto operator<=>(const SampleId&) const = default;
};

// Draw the sample's token at `position` from the logits of `row`, and commit it. While commit()
// answers `next_row`, go on with the next row and position: at most `draft_count` more.
struct SampleRows {
  SampleId sample;
  int row;
  int position;  // Counted from the start of the prompt.
  int draft_count;
};

// The logits of `first_row + i` score the prompt's token at `first_position + i`. Every position
// from 1 comes exactly once, in order.
struct ScoreRows {
  RequestId request;
  int first_row;
  int first_position;
  int count;
};

// This step completes the request's prompt. If max_tokens is 0, the request ends with the step.
struct Prefilled {
  RequestId request;
  int cached_tokens;  // Prompt tokens that it never had to compute.
};

struct Step {
  backend::Batch batch;
  std::vector<int> slots;          // Of each segment's sequence.
  std::vector<RequestId> started;  // Left the queue for the first time.
  std::vector<ScoreRows> scores;   // By rising row.
  std::vector<Prefilled> prefilled;
  // By rising row. The first tokens of a request's samples all come from one row, so drawing must
  // leave the logits as they were.
  std::vector<SampleRows> samples;

  void clear() {
    batch.clear();
    slots.clear();
    started.clear();
    scores.clear();
    prefilled.clear();
    samples.clear();
  }
};

}  // namespace plait::scheduler
