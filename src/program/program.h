// A model as a static list of ops. Families record one, compile() prepares it, a back end runs it.
#pragma once
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "program/ops.h"
#include "program/weight.h"

namespace plait::program {

struct Value {
  int width;
  // compile() sets where the value starts in each stage's buffer, in floats per row.
  int body_offset = -1;
  int output_offset = -1;

  // Rows are padded with zeros to whole blocks.
  int stride() const { return round_up(width, kBlockColumns); }
};

struct Output {
  enum class Rows { every_token, picked };

  std::string name;
  ValueId value;
  Rows rows;
};

inline constexpr std::string_view kLogits = "logits";

struct Stage {
  std::vector<Op> ops;
  int floats_per_row = 0;  // compile() sets this size of the stage's buffer.
};

// Attention layers are divided into KV cache groups, each with one sliding window or none. Every
// group has equally many layers, so every page has the same size and all groups use one pool.
struct CacheLayout {
  std::vector<int> group_windows;  // 0 for a group of full attention.
  int layers_per_page = 0;
  int kv_heads = 0;
  int head_size = 0;
  int state_slots = 0;       // Counts the recurrent ops. Each has a slot in a sequence's state.
  int original_context = 0;  // See Rope. A sequence that passes it must be computed again.

  bool is_recurrent() const { return state_slots > 0; }
  bool uses_long_rope(int sequence_tokens) const {
    return original_context > 0 && sequence_tokens > original_context;
  }
  // The length to which a sequence can grow without a change in uses_long_rope().
  int same_rope_until(int sequence_tokens) const {
    return sequence_tokens <= original_context ? original_context : std::numeric_limits<int>::max();
  }
};

struct Program {
  std::vector<Weight> weights;
  std::vector<Value> values;
  std::vector<Rope> ropes;
  std::vector<Output> outputs;

  // The body runs on every token. The output stage, which ends in the lm_head, runs only on the
  // rows that the caller picks, starting from copies of the `carried` values. Before compile(), the
  // body holds every op.
  Stage body;
  Stage output_stage;
  std::vector<ValueId> carried;
  CacheLayout cache;

  const Weight& operator[](WeightId id) const { return weights[static_cast<size_t>(id)]; }
  const Value& operator[](ValueId id) const { return values[static_cast<size_t>(id)]; }
  Value& operator[](ValueId id) { return values[static_cast<size_t>(id)]; }

  ValueId new_value(int width);

  const Output& output(std::string_view name) const;
  std::int64_t parameter_count() const;
};

}  // namespace plait::program
