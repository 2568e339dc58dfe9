// A model as a static list of ops. Families record one, compile() prepares it, a back end runs it.
#pragma once
#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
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

// KV heads of one shape and one window, which share a block table.
struct CacheGroup {
  Window window;
  int key_size = 0;
  int value_size = 0;
  int heads = 0;  // A page of the group has slots for this many, which may be of several layers.

  bool operator==(const CacheGroup&) const = default;
};

// The layers' KV heads are dealt into groups whose pages are as near to one size as can be, so that
// all groups use one pool. A program that is only recurrent has one group, with no heads.
struct CacheLayout {
  struct Place {
    int group;
    int slot;
  };

  std::vector<CacheGroup> groups;
  int state_slots = 0;       // Counts the recurrent ops. Each has a slot in a sequence's state.
  int original_context = 0;  // See Rope. A sequence that passes it must be computed again.

  // An op's KV heads take consecutive slots, and run on into the next group when one is full.
  Place place(const Attention& op, int kv_head) const {
    const int heads = groups[op.cache_group].heads;
    return {op.cache_group + (op.cache_slot + kv_head) / heads, (op.cache_slot + kv_head) % heads};
  }
  bool has_heads() const { return std::ranges::any_of(groups, &CacheGroup::heads); }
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
  std::vector<int> pass_ends = {};  // split_passes() sets where in the body each pass ends.

  const Weight& operator[](WeightId id) const { return weights[static_cast<size_t>(id)]; }
  const Value& operator[](ValueId id) const { return values[static_cast<size_t>(id)]; }
  Value& operator[](ValueId id) { return values[static_cast<size_t>(id)]; }

  ValueId new_value(int width);
  int rope_index(const Rope& rope);  // Adds it to `ropes` unless it is there.

  const Output& output(std::string_view name) const;
  std::int64_t parameter_count() const;
  std::span<const Op> pass(int index) const;  // Without passes, the whole body is pass 0.
  int image_width() const;  // ImageInput ops read this many columns of an image's rows, or 0.
};

}  // namespace plait::program
