// Decodes the units that GGUF's quantized types are stored in.
#pragma once
#include <array>
#include <cstdint>
#include <cstring>

#include "base/half.h"
#include "program/panel.h"

namespace plait::formats::gguf {

inline constexpr int kMaxUnitWeights = 256;

// One decoded unit, in the terms of program/weight_format.h. The quants start as zeros.
struct Unit {
  float scale = 0;
  float offset = 0;
  std::array<program::SubScales, kMaxUnitWeights / 16> sub_scales{};  // Each group has its own.
  std::array<std::uint8_t, kMaxUnitWeights> quants{};
  // A lattice has these in place of sub-scales and quants.
  std::array<program::LatticeBlock, kMaxUnitWeights / program::kBlockColumns> blocks{};
};

using Stored = const std::uint8_t*;

template <class T>
T value_at(Stored bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

inline float half_at(Stored bytes) { return to_float(value_at<Half>(bytes)); }

// How most types pack small numbers. The bytes come in runs. A run gives the lowest `width` bits
// of each of its bytes, then the next bits of each, and so on. They become bits from `place` up.
template <int width, int run>
void add_fields(Stored __restrict bytes, int count, std::uint8_t* __restrict out, int place = 0) {
  for (int first = 0; first < count; bytes += run) {
    for (int shift = 0; shift < 8; shift += width, first += run) {
      for (int at = 0; at < run; ++at) {
        out[first + at] |= (bytes[at] >> shift & ((1 << width) - 1)) << place;
      }
    }
  }
}

// lattice_units.cpp has these.
void decode_iq2_xxs(Stored bytes, Unit& out);
void decode_iq2_xs(Stored bytes, Unit& out);
void decode_iq2_s(Stored bytes, Unit& out);
void decode_iq3_xxs(Stored bytes, Unit& out);
void decode_iq3_s(Stored bytes, Unit& out);
void decode_iq1_s(Stored bytes, Unit& out);
void decode_iq1_m(Stored bytes, Unit& out);
void decode_tq1_0(Stored bytes, Unit& out);

}  // namespace plait::formats::gguf
