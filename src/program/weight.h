// The weights that a program needs: where each comes from, its shape and its format.
#pragma once
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "program/weight_format.h"

namespace plait::program {

// A tensor of the checkpoint, or a part of one, seen as [outputs, inputs].
struct Tensor {
  std::string name;
  bool transposed = false;  // Stored as [inputs, outputs].
  // For a tensor that stacks several projections: this weight starts at `first_row` of its
  // `total_rows`. In a stacked bias, these count elements.
  int first_row = 0;
  int total_rows = 0;  // 0: the weight is the whole tensor.
  // Rounding it to integers would cost too much, as when a few inputs dwarf the rest.
  bool stays_float = false;
  // If not 0, the stacked projections, all of one size, take turns with this many rows each.
  int turn_rows = 0;
  float addend = 0;     // Added to each element of a vector.
  int filter_taps = 0;  // If not 0, a vector is stored as filters: [count, 1, filter_taps].
  // If not 0, the tensor has this many columns, and the weight holds them in its groups' order.
  int stored_columns = 0;

  bool operator==(const Tensor&) const = default;
};

struct Weight {
  enum class Role {
    vector,      // A bias or a norm's gain: `columns` floats, padded with zeros to a whole block.
    projection,  // The other roles are matrices, kept in `format`.
    vocabulary,  // One row per token: the embedding, the output head, or both.
    positions,   // One row per position.
  };

  Tensor tensor;
  Role role;
  int rows;  // 1 for a vector.
  int columns;
  WeightFormat format = kF32;
  // A rank's share of a weight is its rows from `share_first` on, of `share_of` in all. In a
  // vector, these count elements.
  int share_first = 0;
  int share_of = 0;  // 0: this is the whole weight.

  // A weight is loaded piece by piece: a matrix's panels, or the whole of a vector.
  int pieces() const { return ceil_div(rows, kPanelRows); }
  std::int64_t piece_bytes() const {
    return role == Role::vector ? round_up(columns, kBlockColumns) * std::int64_t{sizeof(float)}
                                : format.panel_bytes(columns);
  }
  std::int64_t bytes() const { return pieces() * piece_bytes(); }
};

// Supplies the bytes of weights. Back ends call it from several threads at once.
class WeightSource {
 public:
  virtual ~WeightSource() = default;

  // Writes the pieces from `first_piece` on that fill `out`, which holds zeros.
  virtual void read(const Weight& weight, int first_piece, std::span<std::byte> out) const = 0;

  // All of the weight's bytes, if they can be used where they lie. They outlive the source.
  virtual std::shared_ptr<const std::byte> in_place(const Weight& /*weight*/) const { return {}; }
};

}  // namespace plait::program
