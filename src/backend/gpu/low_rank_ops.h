// The dispatches of LoRA updates. Those of a matmul come before it, and give it a bias for each
// row, so its kernels and the bits of rows with no adapter are those of a program without updates.
#pragma once
#include <optional>
#include <vector>

#include "backend/gpu/chunk_recorder.h"

namespace plait::backend::gpu {

// Each is [row][column], and includes the projection's own bias. If there is no factor, the two are
// the same.
struct RowBiases {
  Range main;
  Range factor;  // It lies after `main`, in the same buffer.
};

// What the op needs of Scratch::shrunk and Scratch::row_biases.
struct LowRankScratch {
  std::int64_t shrunk_bytes = 0;
  std::int64_t row_bias_bytes = 0;
};
LowRankScratch low_rank_scratch(const program::Program& program, const program::Op& op, int rows);

// Returns an entry for each part, which is empty if the part has no updates or the step no adapter.
std::vector<std::optional<RowBiases>> record_row_biases(ChunkRecorder& chunk,
                                                        const program::MatMul& op);

// It follows the lookup, whose rule for indices is in `lookup`.
void record_updates(ChunkRecorder& chunk, const program::Embed& op, const EmbedParameters& lookup);

bool has_updates(const program::MatMul::Part& part);

}  // namespace plait::backend::gpu
