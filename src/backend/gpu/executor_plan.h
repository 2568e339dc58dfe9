// The size of everything that an executor allocates. Its footprint is read off the same plan.
#pragma once
#include <array>
#include <optional>
#include <vector>

#include "backend/backend.h"
#include "backend/gpu/kernel_interface.h"
#include "backend/gpu/pool.h"

namespace plait::backend::gpu {

// What ops need for one band while they run.
enum class Scratch { queries, slots, choices, members, inner, parts };
using ScratchBytes = std::array<std::int64_t, static_cast<size_t>(Scratch::parts) + 1>;

// A stage's rows are cut into bands, each with buffers of its own. That keeps those within the
// device's limit, and bounds the work of a dispatch.
struct StagePlan {
  int band_rows = 0;
  int bands = 0;
  std::int64_t value_bytes = 0;  // These three are for each band.
  std::int64_t code_bytes = 0;
  std::int64_t table_bytes = 0;
  ScratchBytes scratch_bytes{};
  std::int64_t upload_bytes = 0;  // For one band of a value that the host writes.
  std::int64_t readback_bytes = 0;
  std::int64_t join_bytes = 0;  // For all rows of either side of a Join.
  int attention_slots = 0;

  // Values lie this many rows apart, which aligns them for binding.
  int spacing() const { return round_up(band_rows, 2); }
  int member_words() const { return 1 + band_rows; }
  std::int64_t largest_buffer() const;
};

// The positions that an attention op sees.
struct View {
  int window;
  bool causal;

  bool operator==(const View&) const = default;
};

struct ExecutorPlan {
  ExecutorPlan(const program::Program& program, const Capacity& capacity,
               std::int64_t max_buffer_bytes);

  std::int64_t scratch_bytes(size_t index) const;

  std::int64_t buffer_limit;
  int cache_bits;
  std::vector<View> views;
  int tile_rows = kTileQueries;  // Of an attention item.
  int rotation_words;            // For each row and rope.
  int run_words;
  StagePlan body;
  StagePlan output_stage;
  PoolPlan pages;
  PoolPlan states;
};

constexpr int padded_head_size(int head_size) { return round_up(head_size, kPageTokens); }
constexpr int code_vectors(int blocks) { return 2 * blocks + ceil_div(blocks, 2); }  // Of a row.

// The value that an op's products first need in 8-bit form, if any does.
std::optional<program::ValueId> rounded_input(const program::Program& program,
                                              const program::Op& op);

}  // namespace plait::backend::gpu
