// The units of GGUF's lattice types. Each has eight blocks of 32 weights.
#include <bit>

#include "formats/gguf/units.h"

namespace plait::formats::gguf {
namespace {

using program::LatticeBlock;

constexpr int kUnitBlocks = 8;

// Seven signs are stored for eight weights. The last makes their count even.
std::uint32_t even_signs(std::uint32_t bits) {
  const std::uint32_t seven = bits & 0x7F;
  return seven | std::popcount(seven) % 2 << 7;
}

void read_signs_and_scale(std::uint32_t word, LatticeBlock& block) {
  block.signs = 0;
  for (int at = 0; at < 4; ++at) block.signs |= even_signs(word >> (7 * at)) << (8 * at);
  block.scales[0] = static_cast<int>(word >> 28);
}

void read_indices(Stored low, int count, unsigned high, int high_bits, LatticeBlock& block) {
  for (int at = 0; at < count; ++at, high >>= high_bits) {
    block.indices[at] = static_cast<int>(low[at] | (high & ((1U << high_bits) - 1)) << 8);
  }
}

// A byte is a fraction in base 3, whose digits are taken from the top. A run of bytes gives the
// first digit of each, then the second of each, and so on.
std::uint8_t* read_trits(Stored bytes, int run, int digits, std::uint8_t* out) {
  for (unsigned power = 1; digits > 0; --digits, power *= 3) {
    for (int at = 0; at < run; ++at) {
      *out++ = static_cast<std::uint8_t>((bytes[at] * power & 0xFF) * 3 >> 8);
    }
  }
  return out;
}

}  // namespace

void decode_iq2_xxs(Stored bytes, Unit& out) {
  out.scale = half_at(bytes);
  for (int at = 0; at < kUnitBlocks; ++at) {
    read_indices(bytes + 2 + 8 * at, 4, 0, 0, out.blocks[at]);
    read_signs_and_scale(value_at<std::uint32_t>(bytes + 6 + 8 * at), out.blocks[at]);
  }
}

void decode_iq2_xs(Stored bytes, Unit& out) {
  out.scale = half_at(bytes);
  for (int at = 0; at < kUnitBlocks; ++at) {
    LatticeBlock& block = out.blocks[at];
    block = {.scales = {bytes[66 + at] & 15, bytes[66 + at] >> 4}};
    for (int point = 0; point < 4; ++point) {
      const auto both = value_at<std::uint16_t>(bytes + 2 + 8 * at + 2 * point);
      block.indices[point] = both & 0x1FF;
      block.signs |= even_signs(both >> 9) << (8 * point);
    }
  }
}

void decode_iq2_s(Stored bytes, Unit& out) {
  out.scale = half_at(bytes);
  for (int at = 0; at < kUnitBlocks; ++at) {
    LatticeBlock& block = out.blocks[at];
    read_indices(bytes + 2 + 4 * at, 4, bytes[66 + at], 2, block);
    block.signs = value_at<std::uint32_t>(bytes + 34 + 4 * at);
    block.scales = {bytes[74 + at] & 15, bytes[74 + at] >> 4};
  }
}

void decode_iq3_xxs(Stored bytes, Unit& out) {
  out.scale = half_at(bytes);
  for (int at = 0; at < kUnitBlocks; ++at) {
    read_indices(bytes + 2 + 8 * at, 8, 0, 0, out.blocks[at]);
    read_signs_and_scale(value_at<std::uint32_t>(bytes + 66 + 4 * at), out.blocks[at]);
  }
}

void decode_iq3_s(Stored bytes, Unit& out) {
  out.scale = half_at(bytes);
  for (int at = 0; at < kUnitBlocks; ++at) {
    LatticeBlock& block = out.blocks[at];
    read_indices(bytes + 2 + 8 * at, 8, bytes[66 + at], 1, block);
    block.signs = value_at<std::uint32_t>(bytes + 74 + 4 * at);
    block.scales[0] = bytes[106 + at / 2] >> (at % 2 * 4) & 15;
  }
}

void decode_iq1_s(Stored bytes, Unit& out) {
  out.scale = half_at(bytes);
  for (int at = 0; at < kUnitBlocks; ++at) {
    LatticeBlock& block = out.blocks[at];
    const auto fields = value_at<std::uint16_t>(bytes + 34 + 2 * at);
    read_indices(bytes + 2 + 4 * at, 4, fields, 3, block);
    block.scales[0] = fields >> 12 & 7;
    block.signs = fields >> 15 != 0 ? ~0U : 0;
  }
}

void decode_iq1_m(Stored bytes, Unit& out) {
  unsigned scale = 0;  // It is spread over the top nibbles of the four words of sub-scales.
  for (int at = 0; at < kUnitBlocks; ++at) {
    const auto scales = value_at<std::uint16_t>(bytes + 48 + at / 2 * 2);
    scale |= scales >> 12 << (at / 2 * 4);
    LatticeBlock& block = out.blocks[at];
    block = {.scales = {scales >> (at % 2 * 6) & 7, scales >> (at % 2 * 6 + 3) & 7}};
    const auto nibbles = value_at<std::uint16_t>(bytes + 32 + 2 * at);
    for (int point = 0; point < 4; ++point) {
      const int nibble = nibbles >> (4 * point);
      block.indices[point] = bytes[4 * at + point] | (nibble & 7) << 8;
      if ((nibble & 8) != 0) block.signs |= 0xFFU << (8 * point);
    }
  }
  out.scale = to_float(static_cast<Half>(scale));
}

void decode_tq1_0(Stored bytes, Unit& out) {
  out.scale = half_at(bytes + 52);
  std::uint8_t* trits = out.quants.data();
  read_trits(bytes + 48, 4, 4, read_trits(bytes + 32, 16, 5, read_trits(bytes, 32, 5, trits)));
  for (int point = 0; point < 4 * kUnitBlocks; ++point) {
    int index = 0;
    for (int at = 7; at >= 0; --at) index = 3 * index + trits[8 * point + at];
    out.blocks[point / 4].indices[point % 4] = index;
  }
}

}  // namespace plait::formats::gguf
