// The size of everything that an executor allocates. Its footprint is read off the same plan.
#pragma once
#include <array>
#include <optional>
#include <vector>

#include "backend/backend.h"
#include "backend/gpu/kernel_interface.h"
#include "backend/gpu/page_layout.h"
#include "backend/gpu/pool.h"
#include "backend/positions.h"

namespace plait::backend::gpu {

// The scratch buffers that ops need for one row chunk while they run.
enum class Scratch { queries, slots, choices, members, shrunk, row_biases, inner, parts };
using ScratchBytes = std::array<std::int64_t, static_cast<size_t>(Scratch::parts) + 1>;

// A stage's rows are cut into row chunks, each with buffers of its own. That keeps those within the
// device's limit, and bounds the work of a dispatch.
struct StagePlan {
  int chunk_rows = 0;
  int chunks = 0;
  std::int64_t value_bytes = 0;  // These three are for each chunk.
  std::int64_t quant_bytes = 0;  // There are two of these, for a matmul's input and its result.
  std::int64_t table_bytes = 0;
  std::int64_t image_bytes = 0;  // This is for each chunk too, in memory that the host writes.
  ScratchBytes scratch_bytes{};
  std::int64_t upload_bytes = 0;  // This holds one chunk of a value that the host writes.
  std::int64_t readback_bytes = 0;
  std::int64_t host_op_bytes = 0;  // This holds all rows of a side of an AllGather or Offload.
  int attention_slots = 0;

  // Values lie this many rows apart, which aligns them for binding.
  int spacing() const { return round_up(chunk_rows, 2); }
  int member_words() const { return 1 + chunk_rows; }
  std::int64_t largest_buffer() const;
};

struct ExecutorPlan {
  ExecutorPlan(const program::Program& program, const Capacity& capacity,
               std::int64_t max_buffer_bytes, std::int64_t preferred_pool_bytes = INT64_MAX,
               int tile_queries = kTileQueries);

  std::int64_t scratch_bytes(size_t index) const;
  // Where the bias starts in bias_words, which is at their end if they lack it.
  int bias_at(const program::PositionBias& bias) const;

  std::int64_t buffer_limit;
  int cache_bits;
  bool has_adapters;
  std::vector<Mask> masks;
  std::vector<int> bias_words;  // The step table has these at kStepBiasesAt.
  int tile_rows;       // An attention item has at most this many rows. No size depends on it.
  int rotation_words;  // Each row has this many for each rope.
  int run_words;
  int image_words;  // A row has a flag and an image's row, or 0 if the program takes no images.
  StagePlan body;
  StagePlan output_stage;
  PageLayout page_layout;
  PoolPlan pages;
  PoolPlan states;
};

inline int passes_of(const program::Window& window) { return window.sink_tokens > 0 ? kPasses : 1; }

// The size of a prepared query, with its latent query.
inline int prepared_query_size(const program::Attention& op) {
  return padded_head_size(op.shape.head_size) +
         (op.latent_query ? padded_head_size(op.shape.value_size) : 0);
}

// The most KV splits that one pass of a tile of rows can see.
int max_splits_of(const Mask& mask);

inline bool has_native_attention(const DeviceInfo& info, int cache_bits) {
  return info.features == Features::native && cache_bits < 32;
}
int attention_tile_queries(const DeviceInfo& info, CacheType cache);

// Returns the value that must be quantized before the op's matmuls, if there is one.
std::optional<program::ValueId> quantized_input(const program::Program& program,
                                                const program::Op& op);

}  // namespace plait::backend::gpu
