#include "formats/gguf/types.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/half.h"
#include "program/panel.h"

namespace plait::formats::gguf {

using program::kBlockColumns;

constexpr int kSuperBlock = 256;
constexpr int kMaxGroups = 16;

// One decoded super-block, in the terms of program/weight_format.h. The quants start as zeros.
struct SuperBlock {
  float scale = 0;
  float offset = 0;
  std::array<program::SubScales, kMaxGroups> sub_scales{};  // Each group has its own.
  std::array<std::uint8_t, kSuperBlock> quants{};
};

namespace {

using Bytes = const std::uint8_t*;
using Levels = std::array<int, 16>;

template <class T>
float float_at(Bytes bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return to_float(value);
}

// How every type packs small numbers. The bytes come in runs. A run gives the lowest `width` bits
// of each of its bytes, then the next bits of each, and so on. They become bits from `place` up.
template <int width, int run>
void add_fields(Bytes __restrict bytes, int count, std::uint8_t* __restrict out, int place = 0) {
  for (int first = 0; first < count; bytes += run) {
    for (int shift = 0; shift < 8; shift += width, first += run) {
      for (int at = 0; at < run; ++at) {
        out[first + at] |= (bytes[at] >> shift & ((1 << width) - 1)) << place;
      }
    }
  }
}

// This decodes Q4_0, Q4_1, Q5_0 and Q5_1.
template <int bits, bool has_offset>
void decode_plain(Bytes bytes, SuperBlock& out) {
  out.scale = float_at<Half>(bytes);
  if (has_offset) out.offset = float_at<Half>(bytes + 2);
  bytes += has_offset ? 4 : 2;
  if (bits == 5) add_fields<1, 1>(bytes, kBlockColumns, out.quants.data(), 4);
  add_fields<4, 16>(bytes + (bits == 5 ? 4 : 0), kBlockColumns, out.quants.data());
}

void decode_q8_0(Bytes bytes, SuperBlock& out) {
  out.scale = float_at<Half>(bytes);
  for (int at = 0; at < kBlockColumns; ++at) out.quants[at] = bytes[2 + at] ^ 0x80;
}

void decode_q2_k(Bytes bytes, SuperBlock& out) {
  for (int group = 0; group < 16; ++group) {
    out.sub_scales[group] = {bytes[group] & 15, bytes[group] >> 4};
  }
  add_fields<2, 32>(bytes + 16, kSuperBlock, out.quants.data());
  out.scale = float_at<Half>(bytes + 80);
  out.offset = -float_at<Half>(bytes + 82);
}

void decode_q3_k(Bytes bytes, SuperBlock& out) {
  add_fields<1, 32>(bytes, kSuperBlock, out.quants.data(), 2);
  add_fields<2, 32>(bytes + 32, kSuperBlock, out.quants.data());
  for (std::uint8_t& quant : out.quants) quant += 4;  // Zero is 4 in three bits, and 8 in four.
  std::array<std::uint8_t, 16> scales{};
  add_fields<4, 8>(bytes + 96, 16, scales.data());
  add_fields<2, 4>(bytes + 104, 16, scales.data(), 4);
  for (int group = 0; group < 16; ++group) out.sub_scales[group].scale = scales[group] - 32;
  out.scale = float_at<Half>(bytes + 108);
}

template <int bits>
void decode_q4_k_or_q5_k(Bytes bytes, SuperBlock& out) {
  out.scale = float_at<Half>(bytes);
  out.offset = -float_at<Half>(bytes + 2);
  for (int group = 0; group < 4; ++group) {
    const int scale = bytes[4 + group];
    const int offset = bytes[8 + group];
    const int later = bytes[12 + group];
    out.sub_scales[group] = {scale & 63, offset & 63};
    out.sub_scales[group + 4] = {(later & 15) | scale >> 6 << 4, later >> 4 | offset >> 6 << 4};
  }
  if (bits == 5) add_fields<1, 32>(bytes + 16, kSuperBlock, out.quants.data(), 4);
  add_fields<4, 32>(bytes + (bits == 5 ? 48 : 16), kSuperBlock, out.quants.data());
}

void decode_q6_k(Bytes bytes, SuperBlock& out) {
  add_fields<4, 64>(bytes, kSuperBlock, out.quants.data());
  add_fields<2, 32>(bytes + 128, kSuperBlock, out.quants.data(), 4);
  for (int group = 0; group < 16; ++group) {
    out.sub_scales[group].scale = (bytes[192 + group] ^ 0x80) - 0x80;
  }
  out.scale = float_at<Half>(bytes + 208);
}

// Some types pick from 16 unevenly spaced levels, which take wider quants here.
void look_up_levels(Bytes bytes, int count, const Levels& levels, int zero, SuperBlock& out) {
  add_fields<4, 16>(bytes, count, out.quants.data());
  for (int at = 0; at < count; ++at) {
    out.quants[at] = static_cast<std::uint8_t>(levels[out.quants[at]] + zero);
  }
}

constexpr Levels kIq4Levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                               1,    13,   25,  38,  53,  69,  89,  113};
constexpr Levels kDoubledFp4Levels = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

void decode_iq4_nl(Bytes bytes, SuperBlock& out) {
  out.scale = float_at<Half>(bytes);
  look_up_levels(bytes + 2, kBlockColumns, kIq4Levels, 128, out);
}

void decode_iq4_xs(Bytes bytes, SuperBlock& out) {
  out.scale = float_at<Half>(bytes);
  std::array<std::uint8_t, 8> scales{};
  add_fields<2, 1>(bytes + 2, 8, scales.data(), 4);
  add_fields<4, 1>(bytes + 4, 8, scales.data());
  for (int group = 0; group < 8; ++group) out.sub_scales[group].scale = scales[group] - 32;
  look_up_levels(bytes + 8, kSuperBlock, kIq4Levels, 128, out);
}

void decode_mxfp4(Bytes bytes, SuperBlock& out) {
  out.scale = std::ldexp(1.0F, bytes[0] - 128);
  look_up_levels(bytes + 1, kBlockColumns, kDoubledFp4Levels, 16, out);
}

constexpr program::WeightFormat k_quant(int bits, int group, bool has_offset) {
  return {bits, kSuperBlock, group, true, has_offset};
}

constexpr std::uint32_t kBFloat16Id = 30;

constexpr TensorType kTypes[] = {
    {0, "F32", 4, program::kF32},
    {1, "F16", 2, program::kF16},
    {kBFloat16Id, "BF16", 2, program::kF32},
    {2, "Q4_0", 18, {.bits = 4}, decode_plain<4, false>},
    {3, "Q4_1", 20, {.bits = 4, .has_offset = true}, decode_plain<4, true>},
    {6, "Q5_0", 22, {.bits = 5}, decode_plain<5, false>},
    {7, "Q5_1", 24, {.bits = 5, .has_offset = true}, decode_plain<5, true>},
    {8, "Q8_0", 34, {.bits = 8}, decode_q8_0},
    {10, "Q2_K", 84, k_quant(4, 16, true), decode_q2_k},
    {11, "Q3_K", 110, k_quant(4, 16, false), decode_q3_k},
    {12, "Q4_K", 144, k_quant(4, 32, true), decode_q4_k_or_q5_k<4>},
    {13, "Q5_K", 176, k_quant(5, 32, true), decode_q4_k_or_q5_k<5>},
    {14, "Q6_K", 210, k_quant(6, 16, false), decode_q6_k},
    {20, "IQ4_NL", 18, {.bits = 8}, decode_iq4_nl},
    {23, "IQ4_XS", 136, k_quant(8, 32, false), decode_iq4_xs},
    {39, "MXFP4", 17, {.bits = 5, .wide_scales = true}, decode_mxfp4},
};

constexpr std::pair<std::uint32_t, std::string_view> kOtherTypes[] = {
    {9, "Q8_1"},   {15, "Q8_K"},  {16, "IQ2_XXS"}, {17, "IQ2_XS"}, {18, "IQ3_XXS"}, {19, "IQ1_S"},
    {21, "IQ3_S"}, {22, "IQ2_S"}, {24, "I8"},      {25, "I16"},    {26, "I32"},     {27, "I64"},
    {28, "F64"},   {29, "IQ1_M"}, {34, "TQ1_0"},   {35, "TQ2_0"},  {40, "NVFP4"},   {41, "Q1_0"},
};

// Calls use(index, super_block) for each super-block of an integer type.
template <class Use>
void for_each_super_block(const TensorType& type, std::span<const std::uint8_t> stored, Use use) {
  SuperBlock super_block;
  for (int index = 0; !stored.empty(); ++index, stored = stored.subspan(type.unit_bytes)) {
    std::fill_n(super_block.quants.begin(), type.format.super_block, 0);
    type.decode(stored.data(), super_block);
    use(index, super_block);
  }
}

template <class T>
void widen(Bytes stored, std::span<float> out) {
  for (size_t at = 0; at < out.size(); ++at) out[at] = float_at<T>(stored + at * sizeof(T));
}

}  // namespace

const TensorType* find_type(std::uint32_t id) {
  const TensorType* found = std::ranges::find(kTypes, id, &TensorType::id);
  return found == std::end(kTypes) ? nullptr : found;
}

std::string type_name(std::uint32_t id) {
  if (const TensorType* type = find_type(id)) return std::string(type->name);
  for (const auto& [other, name] : kOtherTypes) {
    if (other == id) return std::string(name);
  }
  return fmt::format("number {}", id);
}

std::string supported_types() {
  std::string names;
  for (const TensorType& type : kTypes) names.append(names.empty() ? "" : ", ").append(type.name);
  return names;
}

void to_floats(const TensorType& type, std::span<const std::uint8_t> stored, std::span<float> out) {
  const program::WeightFormat format = type.format;
  if (type.id == kBFloat16Id) return widen<BFloat16>(stored.data(), out);
  if (format == program::kF16) return widen<Half>(stored.data(), out);
  if (format == program::kF32) return widen<float>(stored.data(), out);

  for_each_super_block(type, stored, [&](int index, const SuperBlock& super_block) {
    float* weights = out.data() + std::ptrdiff_t{index} * format.super_block;
    for (int first = 0; first < format.super_block; first += format.group) {
      const program::SubScales by = super_block.sub_scales[first / format.group];
      const float scale = super_block.scale * static_cast<float>(by.scale);
      const float offset = super_block.offset * static_cast<float>(by.offset);
      for (int at = first; at < first + format.group; ++at) {
        weights[at] =
            scale * static_cast<float>(super_block.quants[at] - format.zero_point()) + offset;
      }
    }
  });
}

void to_panel_row(const TensorType& type, std::span<const std::uint8_t> stored, std::byte* panel,
                  int row) {
  const program::WeightFormat format = type.format;
  const int blocks = format.super_block / kBlockColumns;
  const int groups = kBlockColumns / format.group;
  for_each_super_block(type, stored, [&](int index, const SuperBlock& super_block) {
    program::write_super_block_scale(format, panel, row, index, super_block.scale,
                                     super_block.offset);
    for (int within = 0; within < blocks; ++within) {
      const int block = index * blocks + within;
      program::BlockQuants quants;
      std::copy_n(&super_block.quants[within * kBlockColumns], kBlockColumns, quants.begin());
      program::write_quants(format, panel, row, block, quants);
      if (!format.has_sub_scales) continue;
      program::write_sub_scales(format, panel, row, block,
                                std::span(super_block.sub_scales).subspan(within * groups, groups));
    }
  });
}

}  // namespace plait::formats::gguf
