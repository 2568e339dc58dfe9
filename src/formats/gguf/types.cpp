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

constexpr int kLongSpan = 256;
constexpr int kMaxGroups = 16;

// In the terms of program/weight_format.h. A decoder finds the codes zeroed.
struct DecodedSpan {
  float scale = 0;
  float offset = 0;
  std::array<program::Multipliers, kMaxGroups> multipliers{};  // For each group.
  std::array<std::uint8_t, kLongSpan> codes{};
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

// Q4_0, Q4_1, Q5_0 and Q5_1.
template <int bits, bool has_offset>
void decode_plain(Bytes bytes, DecodedSpan& out) {
  out.scale = float_at<Half>(bytes);
  if (has_offset) out.offset = float_at<Half>(bytes + 2);
  bytes += has_offset ? 4 : 2;
  if (bits == 5) add_fields<1, 1>(bytes, kBlockColumns, out.codes.data(), 4);
  add_fields<4, 16>(bytes + (bits == 5 ? 4 : 0), kBlockColumns, out.codes.data());
}

void decode_q8_0(Bytes bytes, DecodedSpan& out) {
  out.scale = float_at<Half>(bytes);
  for (int at = 0; at < kBlockColumns; ++at) out.codes[at] = bytes[2 + at] ^ 0x80;
}

void decode_q2_k(Bytes bytes, DecodedSpan& out) {
  for (int group = 0; group < 16; ++group) {
    out.multipliers[group] = {bytes[group] & 15, bytes[group] >> 4};
  }
  add_fields<2, 32>(bytes + 16, kLongSpan, out.codes.data());
  out.scale = float_at<Half>(bytes + 80);
  out.offset = -float_at<Half>(bytes + 82);
}

void decode_q3_k(Bytes bytes, DecodedSpan& out) {
  add_fields<1, 32>(bytes, kLongSpan, out.codes.data(), 2);
  add_fields<2, 32>(bytes + 32, kLongSpan, out.codes.data());
  for (std::uint8_t& code : out.codes) code += 4;  // Zero is 4 in three bits, and 8 in four.
  std::array<std::uint8_t, 16> scales{};
  add_fields<4, 8>(bytes + 96, 16, scales.data());
  add_fields<2, 4>(bytes + 104, 16, scales.data(), 4);
  for (int group = 0; group < 16; ++group) out.multipliers[group].scale = scales[group] - 32;
  out.scale = float_at<Half>(bytes + 108);
}

template <int bits>
void decode_q4_k_or_q5_k(Bytes bytes, DecodedSpan& out) {
  out.scale = float_at<Half>(bytes);
  out.offset = -float_at<Half>(bytes + 2);
  for (int group = 0; group < 4; ++group) {
    const int scale = bytes[4 + group];
    const int offset = bytes[8 + group];
    const int later = bytes[12 + group];
    out.multipliers[group] = {scale & 63, offset & 63};
    out.multipliers[group + 4] = {(later & 15) | scale >> 6 << 4, later >> 4 | offset >> 6 << 4};
  }
  if (bits == 5) add_fields<1, 32>(bytes + 16, kLongSpan, out.codes.data(), 4);
  add_fields<4, 32>(bytes + (bits == 5 ? 48 : 16), kLongSpan, out.codes.data());
}

void decode_q6_k(Bytes bytes, DecodedSpan& out) {
  add_fields<4, 64>(bytes, kLongSpan, out.codes.data());
  add_fields<2, 32>(bytes + 128, kLongSpan, out.codes.data(), 4);
  for (int group = 0; group < 16; ++group) {
    out.multipliers[group].scale = (bytes[192 + group] ^ 0x80) - 0x80;
  }
  out.scale = float_at<Half>(bytes + 208);
}

// Some types pick from 16 unevenly spaced levels, which take wider codes here.
void look_up_levels(Bytes bytes, int count, const Levels& levels, int zero, DecodedSpan& out) {
  add_fields<4, 16>(bytes, count, out.codes.data());
  for (int at = 0; at < count; ++at) {
    out.codes[at] = static_cast<std::uint8_t>(levels[out.codes[at]] + zero);
  }
}

constexpr Levels kIq4Levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                               1,    13,   25,  38,  53,  69,  89,  113};
constexpr Levels kDoubledFp4Levels = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

void decode_iq4_nl(Bytes bytes, DecodedSpan& out) {
  out.scale = float_at<Half>(bytes);
  look_up_levels(bytes + 2, kBlockColumns, kIq4Levels, 128, out);
}

void decode_iq4_xs(Bytes bytes, DecodedSpan& out) {
  out.scale = float_at<Half>(bytes);
  std::array<std::uint8_t, 8> scales{};
  add_fields<2, 1>(bytes + 2, 8, scales.data(), 4);
  add_fields<4, 1>(bytes + 4, 8, scales.data());
  for (int group = 0; group < 8; ++group) out.multipliers[group].scale = scales[group] - 32;
  look_up_levels(bytes + 8, kLongSpan, kIq4Levels, 128, out);
}

void decode_mxfp4(Bytes bytes, DecodedSpan& out) {
  out.scale = std::ldexp(1.0F, bytes[0] - 128);
  look_up_levels(bytes + 1, kBlockColumns, kDoubledFp4Levels, 16, out);
}

constexpr program::WeightFormat long_spans(int bits, int group, bool has_offset) {
  return {bits, kLongSpan, group, true, has_offset};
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
    {10, "Q2_K", 84, long_spans(4, 16, true), decode_q2_k},
    {11, "Q3_K", 110, long_spans(4, 16, false), decode_q3_k},
    {12, "Q4_K", 144, long_spans(4, 32, true), decode_q4_k_or_q5_k<4>},
    {13, "Q5_K", 176, long_spans(5, 32, true), decode_q4_k_or_q5_k<5>},
    {14, "Q6_K", 210, long_spans(6, 16, false), decode_q6_k},
    {20, "IQ4_NL", 18, {.bits = 8}, decode_iq4_nl},
    {23, "IQ4_XS", 136, long_spans(8, 32, false), decode_iq4_xs},
    {39, "MXFP4", 17, {.bits = 5, .wide_scales = true}, decode_mxfp4},
};

constexpr std::pair<std::uint32_t, std::string_view> kOtherTypes[] = {
    {9, "Q8_1"},   {15, "Q8_K"},  {16, "IQ2_XXS"}, {17, "IQ2_XS"}, {18, "IQ3_XXS"}, {19, "IQ1_S"},
    {21, "IQ3_S"}, {22, "IQ2_S"}, {24, "I8"},      {25, "I16"},    {26, "I32"},     {27, "I64"},
    {28, "F64"},   {29, "IQ1_M"}, {34, "TQ1_0"},   {35, "TQ2_0"},  {40, "NVFP4"},   {41, "Q1_0"},
};

// Calls use(index, span) for each span of an integer type.
template <class Use>
void for_each_span(const TensorType& type, std::span<const std::uint8_t> stored, Use use) {
  DecodedSpan span;
  for (int index = 0; !stored.empty(); ++index, stored = stored.subspan(type.unit_bytes)) {
    std::fill_n(span.codes.begin(), type.format.span, 0);
    type.decode(stored.data(), span);
    use(index, span);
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

  for_each_span(type, stored, [&](int index, const DecodedSpan& span) {
    float* weights = out.data() + std::ptrdiff_t{index} * format.span;
    for (int first = 0; first < format.span; first += format.group) {
      const program::Multipliers by = span.multipliers[first / format.group];
      const float scale = span.scale * static_cast<float>(by.scale);
      const float offset = span.offset * static_cast<float>(by.offset);
      for (int at = first; at < first + format.group; ++at) {
        weights[at] = scale * static_cast<float>(span.codes[at] - format.zero_code()) + offset;
      }
    }
  });
}

void to_panel_row(const TensorType& type, std::span<const std::uint8_t> stored, std::byte* panel,
                  int row) {
  const program::WeightFormat format = type.format;
  const int blocks = format.span / kBlockColumns;
  const int groups = kBlockColumns / format.group;
  for_each_span(type, stored, [&](int index, const DecodedSpan& span) {
    program::write_span_scale(format, panel, row, index, span.scale, span.offset);
    for (int within = 0; within < blocks; ++within) {
      const int block = index * blocks + within;
      program::BlockCodes codes;
      std::copy_n(&span.codes[within * kBlockColumns], kBlockColumns, codes.begin());
      program::write_codes(format, panel, row, block, codes);
      if (!format.has_multipliers) continue;
      program::write_multipliers(format, panel, row, block,
                                 std::span(span.multipliers).subspan(within * groups, groups));
    }
  });
}

}  // namespace plait::formats::gguf
