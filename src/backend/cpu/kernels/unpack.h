// Reads one block of a panel (program/weight_format.h) into vectors: its quants and its scales.
#pragma once
#include "backend/cpu/kernels/vectors.h"

namespace plait::backend::cpu::PLAIT_ISA {
using program::kBlockColumns;
using program::kPanelRows;
using program::QuantKind;
using program::SubScaleType;
using program::WeightFormat;

inline constexpr int kQuads = kBlockColumns / 4;
inline constexpr int kPlaneBytes = kPanelRows * 4;
inline constexpr std::uint32_t kEachByte = 0x01010101;

// Where add_dot() flips each quant's top bit, a codebook holds them flipped, and they are flipped
// back after the lookup. The compiler then cancels the two flips.
constexpr std::uint32_t top_bits(int codebook_bits) {
  return kSignedQuants && codebook_bits == 8 ? 0x80 * kEachByte : 0;
}

// What a kernel needs to know of a format, beyond the kind that it was compiled for.
struct BlockReader {
  Words codebook{};  // Every 16 bytes hold the levels plus the zero point, but see top_bits().
  int header_bytes;  // 0 means that there are no sub-scales.
  SubScaleType sub_scale_type;

  PLAIT_INLINE explicit BlockReader(const WeightFormat& format)
      : header_bytes(format.block_header_bytes()), sub_scale_type(format.sub_scale_type) {
    if (!format.has_codebook()) return;
    const int zero_point = format.zero_point();
    std::uint8_t bytes[sizeof(codebook)];
    for (size_t at = 0; at < sizeof(bytes); ++at) {
      bytes[at] = static_cast<std::uint8_t>(format.codebook[at % 16] + zero_point);
    }
    std::memcpy(&codebook, bytes, sizeof(bytes));
    codebook ^= top_bits(format.codebook_bits());
  }
};

PLAIT_INLINE Words load_plane(const std::byte* planes, int plane) {
  return *reinterpret_cast<const LooseWords*>(planes + plane * kPlaneBytes);
}

PLAIT_INLINE Words load_unsigned(const std::byte* from) {
  return (Words)load_ints(reinterpret_cast<const std::int8_t*>(from)) & 0xFF;
}

// Takes `width` bits of each quant of a quad, and moves them up to bit `place`.
template <int width, int place>
PLAIT_INLINE Words unpack_field(const std::byte* planes, int quad) {
  const int shift = quad * width % 8;
  const Words plane = load_plane(planes, place + quad * width / 8);
  if constexpr (width == 8) return plane;
  return (shift < place ? plane << (place - shift) : plane >> (shift - place)) &
         kInEachLane<(((1U << width) - 1) << place) * kEachByte>;
}

// One block of some vectors of rows, unpacked as it is multiplied.
template <QuantKind kind, int vectors>
struct PackedQuants {
  const BlockReader& reader;
  const std::byte* planes;

  PLAIT_INLINE Words at(int vector, int quad) const {
    constexpr int kLow = std::bit_floor(unsigned{kind.bits});
    const std::byte* rows = planes + vector * kLanes * 4;
    Words quants = unpack_field<kLow, 0>(rows, quad);
    if constexpr (kind.bits > kLow) quants |= unpack_field<kind.bits - kLow, kLow>(rows, quad);
    if constexpr (kind.codebook_bits > 0) quants = shuffle_bytes(reader.codebook, quants);
    return quants ^ top_bits(kind.codebook_bits);
  }
  PLAIT_INLINE void begin_tile() const {}
};

// The same block, unpacked beforehand: into registers if it fits, or else into the first-level
// cache.
template <QuantKind kind, int vectors>
struct UnpackedQuants {
  static constexpr bool kInRegisters = vectors == 1 || vectors * kQuads <= kAccumulators;

  Words quants[vectors][kQuads];

  PLAIT_INLINE UnpackedQuants(const BlockReader& reader, const std::byte* planes) {
    PLAIT_UNROLL
    for (int vector = 0; vector < vectors; ++vector) {
      PLAIT_UNROLL
      for (int quad = 0; quad < kQuads; ++quad) {
        quants[vector][quad] = PackedQuants<kind, vectors>{reader, planes}.at(vector, quad);
      }
    }
  }

  // Left to itself, the compiler copies cached quants to the stack and reloads them for each token.
  PLAIT_INLINE void begin_tile() const {
    if constexpr (!kInRegisters) asm volatile("" : : "r"(this) : "memory");
  }
  PLAIT_INLINE Words at(int vector, int quad) const {
    auto loaded = (Ints)quants[vector][quad];
    if constexpr (!kInRegisters) pin(loaded);
    return (Words)loaded;
  }
};

PLAIT_INLINE Floats to_floats(Words small) { return __builtin_convertvector((Ints)small, Floats); }

// This is program::sub_scale_value on vectors, for the two types of floats.
PLAIT_INLINE Floats small_floats(SubScaleType type, Words bytes) {
  if (type == SubScaleType::e8m0) {
    return (Floats)((Ints)bytes < 2 ? (bytes + 1) << 21 : (bytes - 1) << 23);
  }
  const Words size = bytes & 0x7F;
  return (Ints)size < 8 ? to_floats(size) * 0x1p-9F : (Floats)((size << 20) + (120U << 23));
}

// For each group of a block, the scales and offsets of `vectors` vectors of rows. `super_block` has
// the super-block's own, as floats.
template <QuantKind kind, int vectors>
struct GroupFactors {
  Floats scales[kind.groups][vectors];
  Floats offsets[kind.groups][vectors];

  PLAIT_INLINE GroupFactors(const BlockReader& reader, const float* super_block,
                            const std::byte* block, int row) {
    PLAIT_UNROLL
    for (int at = 0; at < kAll; ++at) {
      const float* rows = super_block + row + at % vectors * kLanes;
      scales[at / vectors][at % vectors] = load(rows);
      if constexpr (kind.has_offset) offsets[at / vectors][at % vectors] = load(rows + kPanelRows);
    }
    if (reader.header_bytes == 0) return;
    if (kind.has_offset && reader.sub_scale_type == SubScaleType::uint4) {
      apply_nibbles(block + row);
    } else if (kind.codebook_bits > 0 && kind.bits == 4 &&
               reader.sub_scale_type != SubScaleType::int8) {
      apply_floats(reader.sub_scale_type, block + row);
    } else {
      apply_bytes(reinterpret_cast<const std::int8_t*>(block) + row);
    }
  }

 private:
  static constexpr int kAll = kind.groups * vectors;

  PLAIT_INLINE void apply_bytes(const std::int8_t* bytes) {
    constexpr int kGroupBytes = kPanelRows * (kind.has_offset ? 2 : 1);
    PLAIT_UNROLL
    for (int at = 0; at < kAll; ++at) {
      const std::int8_t* rows = bytes + at / vectors * kGroupBytes + at % vectors * kLanes;
      scales[at / vectors][at % vectors] *= load(rows);
      if constexpr (kind.has_offset) offsets[at / vectors][at % vectors] *= load(rows + kPanelRows);
    }
  }

  PLAIT_INLINE void apply_nibbles(const std::byte* bytes) {
    PLAIT_UNROLL
    for (int at = 0; at < kAll; ++at) {
      const Words both = load_unsigned(bytes + at / vectors * kPanelRows + at % vectors * kLanes);
      scales[at / vectors][at % vectors] *= to_floats(both & 15);
      offsets[at / vectors][at % vectors] *= to_floats(both >> 4);
    }
  }

  PLAIT_INLINE void apply_floats(SubScaleType type, const std::byte* bytes) {
    PLAIT_UNROLL
    for (int at = 0; at < kAll; ++at) {
      scales[at / vectors][at % vectors] *= small_floats(
          type, load_unsigned(bytes + at / vectors * kPanelRows + at % vectors * kLanes));
    }
  }
};

}  // namespace plait::backend::cpu::PLAIT_ISA
