// GGUF's tensor types, and the weight format that holds each one exactly.
#pragma once
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "program/weight_format.h"

namespace plait::formats::gguf {

struct Unit;

struct TensorType {
  std::uint32_t id;
  std::string_view name;
  int unit_weights;  // A unit is one float, or the weights that are stored together.
  int unit_bytes;
  // If its super-block is 0, one spans the row: the type has only sub-scales.
  program::WeightFormat layout;
  void (*decode)(const std::uint8_t* stored, Unit& out) = nullptr;

  bool is_float() const { return layout.is_float(); }
  std::int64_t bytes(std::int64_t weights) const { return weights / unit_weights * unit_bytes; }
  program::WeightFormat format(std::int64_t columns) const {
    program::WeightFormat result = layout;
    if (result.super_block == 0) result.super_block = static_cast<int>(columns);
    return result;
  }
};

inline constexpr std::uint32_t kMxfp4Id = 39;
inline constexpr std::uint32_t kNvfp4Id = 40;
inline constexpr std::uint32_t kFp8Id = 43;

const TensorType* find_type(std::uint32_t id);  // Returns null if it is not supported.
std::string type_name(std::uint32_t id);        // Knows unsupported types too.
std::string supported_types();

// `stored` is a whole number of units.
void to_floats(const TensorType& type, std::span<const std::uint8_t> stored, std::span<float> out);
// `stored` is one whole row.
void to_panel_row(const TensorType& type, std::span<const std::uint8_t> stored, std::byte* panel,
                  int row);

}  // namespace plait::formats::gguf
