// The weights that a program needs: where each comes from, its shape and its format.
#pragma once
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "program/weight_format.h"

namespace plait::program {

// A tensor of the checkpoint, or a part of one, seen as [outputs, inputs].
struct Tensor {
  std::string name;
  bool transposed = false;  // Stored as [inputs, outputs].
  // For a tensor that stacks several projections: this weight starts at `first_row` of its
  // `total_rows`. In a stacked bias, these count elements.
  int first_row = 0;
  int total_rows = 0;  // 0 means that the weight is the whole tensor.
  // Quantizing it would lose too much accuracy, as when a few of its inputs are outliers.
  bool stays_float = false;
  // If not 0, the stacked projections are interleaved, and this one has this many rows at a time.
  int interleave_rows = 0;
  float addend = 0;     // It is added to each element of a vector.
  int filter_taps = 0;  // If not 0, a vector is stored as filters: [count, 1, filter_taps].
  // If not 0, the tensor has this many columns, and the weight holds them sorted by quantization
  // group (see column_order.h).
  int stored_columns = 0;
  int table_rows = 0;  // If not 0, a vector is stored as a matrix of this many rows.
  // The weight is the transpose of the projection that starts at `first_row`, and so maps that
  // one's outputs to its inputs. Latent attention absorbs its key projection in this way.
  bool is_absorbed = false;
  std::vector<float> constant;  // Unless it is empty, this is the vector, and no checkpoint has it.

  bool operator==(const Tensor&) const = default;
};

inline constexpr int kLowRankScaleBytes = 2 * kPanelRows;

struct Weight {
  enum class Role {
    vector,      // A bias or a norm's gain: `columns` floats, padded with zeros to a whole block.
    projection,  // The other roles are matrices, kept in `format`.
    vocabulary,  // One row per token: the embedding, the lm_head, or both.
    positions,   // One row per position.
    low_rank,    // A factor of a LowRankUpdate. Only the bits of its format count: see low_rank.h.
  };

  Tensor tensor;
  Role role;
  int rows;  // 1 for a vector.
  int columns;
  WeightFormat format = kF32;
  // A tensor-parallel shard holds the rows from `shard_first` on, out of `unsharded_size`. In a
  // vector, these count elements.
  int shard_first = 0;
  int unsharded_size = 0;  // 0 means that this is the whole weight.
  // Another program that is loaded has this weight, and its bytes serve both. No source reads it.
  bool is_borrowed = false;

  bool has_bytes_of(const Weight& other) const {
    return tensor == other.tensor && format == other.format && rows == other.rows &&
           columns == other.columns && shard_first == other.shard_first;
  }

  // A weight is loaded panel by panel. A vector counts as one panel.
  int panels() const { return ceil_div(rows, kPanelRows); }
  std::int64_t panel_bytes() const {
    if (role == Role::low_rank) return kLowRankScaleBytes + columns * kPanelRows * format.bits / 8;
    return role == Role::vector ? round_up(columns, kBlockColumns) * std::int64_t{sizeof(float)}
                                : format.panel_bytes(columns);
  }
  std::int64_t bytes() const { return panels() * panel_bytes(); }
};

// A mapped file of weights, which another process could write to while they are in use.
class WeightMapping {
 public:
  virtual ~WeightMapping() = default;

  // Throws EngineFailure if the weights are no longer those that were loaded. Returns false if they
  // are, but the file was written to since the last call, so that work done meanwhile is in doubt.
  virtual bool check_unchanged() = 0;
};

struct MappedWeight {
  const std::byte* bytes = nullptr;
  std::shared_ptr<WeightMapping> mapping;  // It keeps the bytes alive.
};

// Supplies the bytes of weights. Back ends call it from several threads at once.
class WeightSource {
 public:
  virtual ~WeightSource() = default;

  // Fills `out`, which holds zeros, with the panels from `first_panel` on.
  virtual void read(const Weight& weight, int first_panel, std::span<std::byte> out) const = 0;

  // Returns all of the weight's bytes if they can be used without a copy, as from a mapped file.
  // They outlive the source.
  virtual MappedWeight in_place(const Weight& /*weight*/) const { return {}; }
};

}  // namespace plait::program
