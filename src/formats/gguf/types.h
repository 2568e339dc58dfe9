// GGUF's tensor types, and the weight format that holds each one exactly.
#pragma once
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "program/weight_format.h"

namespace plait::formats::gguf {

struct SuperBlock;

struct TensorType {
  std::uint32_t id;
  std::string_view name;
  int unit_bytes;  // A unit is one float, or one super-block of an integer format.
  program::WeightFormat format;
  void (*decode)(const std::uint8_t* unit, SuperBlock& out) = nullptr;

  int unit_weights() const { return format.is_float() ? 1 : format.super_block; }
  std::int64_t bytes(std::int64_t weights) const { return weights / unit_weights() * unit_bytes; }
};

const TensorType* find_type(std::uint32_t id);  // Returns null if it is not supported.
std::string type_name(std::uint32_t id);        // Knows unsupported types too.
std::string supported_types();

// `stored` is a whole number of units.
void to_floats(const TensorType& type, std::span<const std::uint8_t> stored, std::span<float> out);
void to_panel_row(const TensorType& type, std::span<const std::uint8_t> stored, std::byte* panel,
                  int row);

}  // namespace plait::formats::gguf
