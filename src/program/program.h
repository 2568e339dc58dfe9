// A model as a static list of ops. Families record one, compile() prepares it, a back end runs it.
#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "program/ops.h"
#include "program/weight.h"

namespace plait::program {

struct Value {
  int width;
  // Set by compile(): where the value starts in its stage's buffer, in floats per row.
  int body_offset = -1;
  int head_offset = -1;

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
  int floats_per_row = 0;  // Of its buffer. Set by compile().
};

// Attention layers are dealt into groups of one window each. Every group has as many layers, so
// every page has the same size and all groups draw on one pool.
struct CacheLayout {
  std::vector<int> group_windows;  // 0 for a group of full attention.
  int layers_per_page = 0;
  int kv_heads = 0;
  int head_size = 0;
  int state_slots = 0;  // The recurrent ops, which keep one state between them for each sequence.

  bool is_recurrent() const { return state_slots > 0; }
};

struct Program {
  std::vector<Weight> weights;
  std::vector<Value> values;
  std::vector<Rope> ropes;
  std::vector<Output> outputs;

  // The body runs on every token. The head runs only on the rows that the caller picks, starting
  // from copies of the `carried` values. Before compile(), the body holds every op.
  Stage body;
  Stage head;
  std::vector<ValueId> carried;
  CacheLayout cache;
  int cpu_layers = 0;  // Set by the memory plan: so many of the first layers stay off any GPU.

  const Weight& operator[](WeightId id) const { return weights[static_cast<size_t>(id)]; }
  const Value& operator[](ValueId id) const { return values[static_cast<size_t>(id)]; }
  Value& operator[](ValueId id) { return values[static_cast<size_t>(id)]; }

  ValueId new_value(int width);

  const Output& output(std::string_view name) const;
  std::int64_t parameter_count() const;

  // Promises that no sequence will be longer. Must come before the program is bound.
  void limit_context(int tokens);
};

}  // namespace plait::program
