#include "formats/gguf/types.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/float8.h"
#include "formats/gguf/units.h"

namespace plait::formats::gguf {
namespace {

using program::Codebook;
using program::kBlockColumns;
using program::Lattice;
using program::SubScaleType;
using program::WeightFormat;

constexpr int kSuperBlock = kMaxUnitWeights;

// This decodes Q4_0, Q4_1, Q5_0 and Q5_1.
template <int bits, bool has_offset>
void decode_plain(Stored bytes, Unit& out) {
  out.scale = half_at(bytes);
  if (has_offset) out.offset = half_at(bytes + 2);
  bytes += has_offset ? 4 : 2;
  if (bits == 5) add_fields<1, 1>(bytes, kBlockColumns, out.quants.data(), 4);
  add_fields<4, 16>(bytes + (bits == 5 ? 4 : 0), kBlockColumns, out.quants.data());
}

void decode_q8_0(Stored bytes, Unit& out) {
  out.scale = half_at(bytes);
  for (int at = 0; at < kBlockColumns; ++at) out.quants[at] = bytes[2 + at] ^ 0x80;
}

void decode_q2_k(Stored bytes, Unit& out) {
  for (int group = 0; group < 16; ++group) {
    out.sub_scales[group] = {bytes[group] & 15, bytes[group] >> 4};
  }
  add_fields<2, 32>(bytes + 16, kSuperBlock, out.quants.data());
  out.scale = half_at(bytes + 80);
  out.offset = -half_at(bytes + 82);
}

void decode_q3_k(Stored bytes, Unit& out) {
  add_fields<1, 32>(bytes, kSuperBlock, out.quants.data(), 2);
  add_fields<2, 32>(bytes + 32, kSuperBlock, out.quants.data());
  std::array<std::uint8_t, 16> scales{};
  add_fields<4, 8>(bytes + 96, 16, scales.data());
  add_fields<2, 4>(bytes + 104, 16, scales.data(), 4);
  for (int group = 0; group < 16; ++group) out.sub_scales[group].scale = scales[group] - 32;
  out.scale = half_at(bytes + 108);
}

template <int bits>
void decode_q4_k_or_q5_k(Stored bytes, Unit& out) {
  out.scale = half_at(bytes);
  out.offset = -half_at(bytes + 2);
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

void decode_q6_k(Stored bytes, Unit& out) {
  add_fields<4, 64>(bytes, kSuperBlock, out.quants.data());
  add_fields<2, 32>(bytes + 128, kSuperBlock, out.quants.data(), 4);
  for (int group = 0; group < 16; ++group) {
    out.sub_scales[group].scale = (bytes[192 + group] ^ 0x80) - 0x80;
  }
  out.scale = half_at(bytes + 208);
}

void decode_iq4_xs(Stored bytes, Unit& out) {
  out.scale = half_at(bytes);
  std::array<std::uint8_t, 8> scales{};
  add_fields<2, 1>(bytes + 2, 8, scales.data(), 4);
  add_fields<4, 1>(bytes + 4, 8, scales.data());
  for (int group = 0; group < 8; ++group) out.sub_scales[group].scale = scales[group] - 32;
  add_fields<4, 16>(bytes + 8, kSuperBlock, out.quants.data());
}

void decode_mxfp4(Stored bytes, Unit& out) {
  out.scale = 1;
  out.sub_scales[0].scale = bytes[0];
  add_fields<4, 16>(bytes + 1, kBlockColumns, out.quants.data());
}

void decode_nvfp4(Stored bytes, Unit& out) {
  constexpr int kNaN = 0x7F;  // GGUF reads it as zero.
  out.scale = 0.5F;
  for (int group = 0; group < 4; ++group) {
    out.sub_scales[group].scale = bytes[group] == kNaN ? 0 : bytes[group] & 0x7F;
  }
  add_fields<4, 8>(bytes + 4, 64, out.quants.data());
}

void decode_tq2_0(Stored bytes, Unit& out) {
  add_fields<2, 32>(bytes, kSuperBlock, out.quants.data());
  out.scale = half_at(bytes + 64);
}

// This decodes Q1_0 and Q2_0.
template <int bits>
void decode_in_order(Stored bytes, Unit& out) {
  out.scale = half_at(bytes);
  add_fields<bits, 1>(bytes + 2, 128 / bits, out.quants.data());
}

constexpr Codebook kIq4Levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                 1,    13,   25,  38,  53,  69,  89,  113};
constexpr Codebook kDoubledFp4Levels = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
constexpr Codebook kTernaryLevels = {-1, 0, 1, 2};

constexpr WeightFormat k_quant(int bits, int group, bool has_offset, const Codebook& levels = {}) {
  const SubScaleType type = bits == 2 ? SubScaleType::uint4 : SubScaleType::int8;
  return {bits, kSuperBlock, group, true, has_offset, false, type, Lattice::none, levels};
}

constexpr WeightFormat fp4(int group, SubScaleType type) {
  return {4, 0, group, true, false, true, type, Lattice::none, kDoubledFp4Levels};
}

constexpr std::uint32_t kBFloat16Id = 30;

constexpr TensorType kTypes[] = {
    {0, "F32", 1, 4, program::kF32},
    {1, "F16", 1, 2, program::kF16},
    {kBFloat16Id, "BF16", 1, 2, program::kF32},
    {kFp8Id, "F8_E4M3", 1, 1, program::kF16},
    {41, "Q1_0", 128, 18, {.bits = 1, .super_block = 128, .codebook = {-1, 1}}, decode_in_order<1>},
    {42,
     "Q2_0",
     64,
     18,
     {.bits = 2, .super_block = 64, .codebook = kTernaryLevels},
     decode_in_order<2>},
    {2, "Q4_0", 32, 18, {.bits = 4}, decode_plain<4, false>},
    {3, "Q4_1", 32, 20, {.bits = 4, .has_offset = true}, decode_plain<4, true>},
    {6, "Q5_0", 32, 22, {.bits = 5}, decode_plain<5, false>},
    {7, "Q5_1", 32, 24, {.bits = 5, .has_offset = true}, decode_plain<5, true>},
    {8, "Q8_0", 32, 34, {.bits = 8}, decode_q8_0},
    {10, "Q2_K", 256, 84, k_quant(2, 16, true), decode_q2_k},
    {11, "Q3_K", 256, 110, k_quant(3, 16, false, {-4, -3, -2, -1, 0, 1, 2, 3}), decode_q3_k},
    {12, "Q4_K", 256, 144, k_quant(4, 32, true), decode_q4_k_or_q5_k<4>},
    {13, "Q5_K", 256, 176, k_quant(5, 32, true), decode_q4_k_or_q5_k<5>},
    {14, "Q6_K", 256, 210, k_quant(6, 16, false), decode_q6_k},
    {19, "IQ1_S", 256, 50, lattice_format(Lattice::iq1_s), decode_iq1_s},
    {29, "IQ1_M", 256, 56, lattice_format(Lattice::iq1_m), decode_iq1_m},
    {16, "IQ2_XXS", 256, 66, lattice_format(Lattice::iq2_xxs), decode_iq2_xxs},
    {17, "IQ2_XS", 256, 74, lattice_format(Lattice::iq2_xs), decode_iq2_xs},
    {22, "IQ2_S", 256, 82, lattice_format(Lattice::iq2_s), decode_iq2_s},
    {18, "IQ3_XXS", 256, 98, lattice_format(Lattice::iq3_xxs), decode_iq3_xxs},
    {21, "IQ3_S", 256, 110, lattice_format(Lattice::iq3_s), decode_iq3_s},
    {20, "IQ4_NL", 32, 18, {.bits = 4, .codebook = kIq4Levels}, decode_plain<4, false>},
    {23, "IQ4_XS", 256, 136, k_quant(4, 32, false, kIq4Levels), decode_iq4_xs},
    {34, "TQ1_0", 256, 54, lattice_format(Lattice::ternary), decode_tq1_0},
    {35,
     "TQ2_0",
     256,
     66,
     {.bits = 2, .super_block = 256, .codebook = kTernaryLevels},
     decode_tq2_0},
    {kMxfp4Id, "MXFP4", 32, 17, fp4(32, SubScaleType::e8m0), decode_mxfp4},
    {kNvfp4Id, "NVFP4", 64, 36, fp4(16, SubScaleType::e4m3), decode_nvfp4},
};

constexpr std::pair<std::uint32_t, std::string_view> kOtherTypes[] = {
    {9, "Q8_1"}, {15, "Q8_K"}, {24, "I8"}, {25, "I16"}, {26, "I32"}, {27, "I64"}, {28, "F64"},
};

// Calls use(first column, unit) for each unit of a quantized type.
template <class Use>
void for_each_unit(const TensorType& type, std::span<const std::uint8_t> stored, Use use) {
  Unit unit;
  for (std::int64_t first = 0; !stored.empty(); first += type.unit_weights) {
    std::fill_n(unit.quants.begin(), type.unit_weights, 0);
    type.decode(stored.data(), unit);
    use(first, unit);
    stored = stored.subspan(type.unit_bytes);
  }
}

void expand_blocks(const WeightFormat& format, Unit& unit) {
  unit.scale *= shape_of(format.lattice).factor;
  for (int block = 0; block < std::ssize(unit.blocks); ++block) {
    std::ranges::copy(expand(format.lattice, unit.blocks[block]),
                      &unit.quants[block * kBlockColumns]);
    for (int group = 0; group < format.groups(); ++group) {
      unit.sub_scales[block * format.groups() + group] = {2 * unit.blocks[block].scales[group] + 1};
    }
  }
}

template <class T>
void widen(Stored stored, std::span<float> out) {
  for (size_t at = 0; at < out.size(); ++at)
    out[at] = to_float(value_at<T>(stored + at * sizeof(T)));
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
  const WeightFormat format = type.layout;
  if (type.id == kBFloat16Id) return widen<BFloat16>(stored.data(), out);
  if (type.id == kFp8Id) return widen<E4M3>(stored.data(), out);
  if (format == program::kF16) return widen<Half>(stored.data(), out);
  if (format == program::kF32) return widen<float>(stored.data(), out);

  const int zero = format.zero_point();
  for_each_unit(type, stored, [&](std::int64_t column, Unit& unit) {
    if (format.is_lattice()) expand_blocks(format, unit);
    for (int first = 0; first < type.unit_weights; first += format.group) {
      const program::SubScales by = unit.sub_scales[first / format.group];
      const float scale = unit.scale * sub_scale_value(format.sub_scale_type, by.scale);
      const float offset = unit.offset * static_cast<float>(by.offset);
      for (int at = first; at < first + format.group; ++at) {
        const int quant = unit.quants[at];
        const int level = format.has_codebook() ? format.codebook[quant] : quant - zero;
        out[column + at] = scale * static_cast<float>(level) + offset;
      }
    }
  });
}

void to_panel_row(const TensorType& type, std::span<const std::uint8_t> stored, std::byte* panel,
                  int row) {
  const WeightFormat format = type.format(std::ssize(stored) / type.unit_bytes * type.unit_weights);
  const int groups = format.groups();
  for_each_unit(type, stored, [&](std::int64_t column, const Unit& unit) {
    program::write_super_block_scale(
        format, panel, row, static_cast<int>(column / format.super_block), unit.scale, unit.offset);
    for (int within = 0; within < type.unit_weights / kBlockColumns; ++within) {
      const int block = static_cast<int>(column / kBlockColumns) + within;
      if (format.is_lattice()) {
        program::write_lattice_block(format, panel, row, block, unit.blocks[within]);
        continue;
      }
      program::BlockQuants quants;
      std::copy_n(&unit.quants[within * kBlockColumns], kBlockColumns, quants.begin());
      program::write_quants(format, panel, row, block, quants);
      if (!format.has_sub_scales) continue;
      program::write_sub_scales(format, panel, row, block,
                                std::span(unit.sub_scales).subspan(within * groups, groups));
    }
  });
}

}  // namespace plait::formats::gguf
