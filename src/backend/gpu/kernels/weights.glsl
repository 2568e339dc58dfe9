// Loads and unpacks the panels that panel_layout.h describes. The kernel binds `weights` as uvec4
// and `weight_words` as uint, and has `op.panels` and `op.points_at`. A panel is named by its first
// vector, and a lane is one of its rows.
//
// No other kernel source knows the formats. A unit of a row is one block of quants, or eight
// floats. Unpacked, it is eight words: quads of signed bytes, or floats. They come in four pairs.
// So a new format needs load_unit(), load_pair() and unpack_pair(), and VARIANT lines to be fast on
// CUDA.
//
// The loads take the unit `first + ahead`, where `ahead` is a constant. It may lie up to the end of
// the row's last round, and then has arbitrary quants and finite scales.
CONSTANT(0, kBits)  // A lattice has kLatticeBits.
CONSTANT(1, kGroups)  // A block has this many groups.
CONSTANT(2, kCoding)  // interface.glsl lists them.
// The rest, like those of codebooks.glsl, count only where there is a codebook.
CONSTANT(8, kSubScaleType)
CONSTANT(11, kLatticeShift)  // A lattice's scales are halved this many times.
PER_THREAD const uint kOffsets = kCoding & kWithOffsets;
#include "gpu/kernels/codebooks.glsl"

FN bool has_float_weights() { return kBits >= 16u; }
FN int units_per_block() { return has_float_weights() ? 4 : 1; }
FN int vectors_per_unit() { return kBits == 8u || kBits == 32u ? 2 : 1; }
FN bool has_codebook() { return kCoding == kWithCodebook; }
FN bool is_lattice() { return has_codebook() && kBits == kLatticeBits; }
FN bool is_narrow() { return kCoding != kSigned && kBits < 4u; }  // It has no planes of low bits.
FN bool has_nibble_sub_scales() { return kCoding == kWithNibbleOffsets || is_lattice(); }
FN int sub_scale_bits() {
  return int(kGroups * (1u + kOffsets)) * (has_nibble_sub_scales() ? 4 : 8);
}

// Loading is separate from unpacking, so that it can run ahead.
struct PackedScales {
  uint sub_scales;
  uint scale;
  uint offset;
};

struct Packed {
  uvec2 pairs[4];  // Each has the words that hold a pair's bits.
  PackedScales scales;
};

// A unit that is ready to multiply, with a scale and an offset for each group of quants.
struct Unit {
  uvec4 first;
  uvec4 second;
  vec2 scales;
  vec2 offsets;
};

// This and unpack_scales() choose without branches. Across one, Mesa moves a load down to its use.
FN PackedScales load_scales(int panel, int lane, int first, int ahead) {
  PackedScales loaded;
  loaded.sub_scales = 0u;
  loaded.scale = 0u;
  loaded.offset = 0u;
  if (has_float_weights()) return loaded;

  const int step = kPanelSize / 32 * sub_scale_bits();
  const int own = 4 * panel + max(op.panels.sub_scales_at, 0) + (lane * sub_scale_bits() >> 5);
  loaded.sub_scales = READ_AT(weight_words, own + first * step, ahead * step);
  uint super_block;
  uint fraction;
  umulExtended(uint(4 * (first + ahead) + 2), uint(op.panels.super_blocks_per_block), super_block,
               fraction);
  const int halves = (1 + op.panels.has_wide_scales) * int(1u + kOffsets);
  const int at = 4 * panel + op.panels.scales_at + (lane * halves >> 1) +
                 int(super_block) * (kPanelSize / 2 * halves);
  loaded.scale = READ_AT(weight_words, at, 0);
  if (kOffsets != 0u) loaded.offset = READ_AT(weight_words, at + op.panels.has_wide_scales, 0);
  return loaded;
}

FN int low_vectors(int units) { return units * vectors_per_unit() * kPanelSize; }
FN int high_planes() {
  return kBits == 5u || kBits == 6u ? int(kBits) - 4 : is_narrow() ? int(kBits) : 0;
}
FN bool pair_has_two_words() {
  return is_narrow() ? kBits == 3u || is_lattice() : vectors_per_unit() == 2 || high_planes() > 0;
}

FN uint load_high_bits(int panel, int lane, int first, int ahead, int plane, int offset) {
  if (high_planes() == 0) return 0u;
  const int step = high_planes() * kPanelSize;
  return READ_AT(weight_words,
                 4 * panel + op.panels.high_bits_at + lane + plane * kPanelSize + first * step,
                 ahead * step + offset);
}

FN uvec2 load_code(int panel, int lane, int first, int ahead, int pair) {
  const int step = kPanelSize / 16 * int(kTwoCodeBits);
  const int at = 4 * panel + int(code_start(lane, pair) / 32u) + (first + ahead) * step;
  return uvec2(READ_AT(weight_words, at, 0), READ_AT(weight_words, at, 1));
}

FN Packed load_narrow_unit(int panel, int lane, int first, int ahead) {
  Packed loaded;
  if (is_lattice()) {
    UNROLL for (int pair = 0; pair < 4; ++pair) {
      loaded.pairs[pair] = load_code(panel, lane, first, ahead, pair);
    }
  } else {
    const uint front = load_high_bits(panel, lane, first, ahead, 0, 0);
    const uint back = kBits > 1u ? load_high_bits(panel, lane, first, ahead, 0, kPanelSize) : front;
    const uint top = kBits > 2u ? load_high_bits(panel, lane, first, ahead, 0, 2 * kPanelSize) : 0u;
    UNROLL for (int pair = 0; pair < 4; ++pair) {
      loaded.pairs[pair] = uvec2(pair < 2 ? front : back, top);
    }
  }
  loaded.scales = load_scales(panel, lane, first, ahead);
  return loaded;
}

// This is for a thread that takes the whole unit.
FN Packed load_unit(int panel, int lane, int first, int ahead) {
  if (is_narrow()) return load_narrow_unit(panel, lane, first, ahead);
  const int at = panel + lane + low_vectors(first);
  const uvec4 low = READ_AT(weights, at, low_vectors(ahead));
  Packed loaded;
  if (vectors_per_unit() == 2) {
    const uvec4 more = READ_AT(weights, at, low_vectors(ahead) + kPanelSize);
    UNROLL for (int pair = 0; pair < 2; ++pair) {
      loaded.pairs[pair] = uvec2(low[2 * pair], low[2 * pair + 1]);
      loaded.pairs[2 + pair] = uvec2(more[2 * pair], more[2 * pair + 1]);
    }
  } else {
    UNROLL for (int pair = 0; pair < 4; ++pair) {
      const int offset = pair * high_planes() / 4 * kPanelSize;
      loaded.pairs[pair] = uvec2(low[pair], load_high_bits(panel, lane, first, ahead, 0, offset));
    }
  }
  loaded.scales = load_scales(panel, lane, first, ahead);
  return loaded;
}

// This is for a tensor core's operand, where four threads take a pair each. The row is `lane +
// down`, and `down` is a constant.
FN uvec2 load_pair(int panel, int lane, int down, int first, int ahead, int pair) {
  if (is_lattice()) return load_code(panel, lane + down, first, ahead, pair);
  if (is_narrow()) {
    return uvec2(load_high_bits(panel, lane, first, ahead, kBits > 1u ? pair >> 1 : 0, down),
                 kBits > 2u ? load_high_bits(panel, lane, first, ahead, 2, down) : 0u);
  }
  const int at = 4 * (panel + lane + low_vectors(first));
  const int offset = 4 * (down + low_vectors(ahead));
  if (vectors_per_unit() == 2) {
    const int own = at + pair / 2 * 4 * kPanelSize + pair % 2 * 2;
    return uvec2(READ_AT(weight_words, own, offset), READ_AT(weight_words, own, offset + 1));
  }
  return uvec2(READ_AT(weight_words, at + pair, offset),
               load_high_bits(panel, lane, first, ahead, pair * high_planes() / 4, down));
}

// A signed quant goes to the top of its byte, which extends its sign for free.
FN uint quant_shift() { return kCoding != kSigned ? 0u : 8u - kBits; }

// Returns the pair's quants as nibbles.
FN uint narrow_quants(uvec2 bits, int lane, int pair) {
  if (is_lattice()) return expand_code(bits, lane, pair);
  if (kBits == 1u) return bits.x >> pair & 0x11111111u;
  const uint low = bits.x >> 2 * (pair & 1) & 0x33333333u;
  return kBits == 2u ? low : low | (bits.y >> pair << 2 & 0x44444444u);
}

FN uvec2 unpack_pair(uvec2 bits, int lane, int pair) {
  if (is_narrow()) bits.x = narrow_quants(bits, lane, pair);
  if (has_codebook()) return look_up(bits.x, is_lattice() ? 4u : kBits);
  if (kBits == 32u) return bits;
  if (kBits == 16u) return floatBitsToUint(vec2(low_half(bits.x), high_half(bits.x)));
  if (kBits == 8u) return bits;
  const uint shift = quant_shift();
  const uvec2 low = uvec2(bits.x << shift, bits.x >> (4u - shift)) & (0x0F0F0F0Fu << shift);
  if (is_narrow() || high_planes() == 0) return low;
  const uint width = uint(high_planes());
  const uvec2 high = uvec2(bits.y, bits.y >> width) >> (2u * uint(pair) * width % 8u);
  return low | (high << (4u + shift) & ((2u * width - 1u) * 0x10101010u << shift));
}

FN float signed_byte(uint word, int index) { return float(int(word << (24 - 8 * index)) >> 24); }

// Converts the word's low half. Many super-block scales are subnormal half floats, which Vulkan
// lets a device flush to zero.
FN float half_scale(uint word) {
  const float normal = low_half(word);
  const float sign_and_unit = uintBitsToFloat((word << 16 & 0x80000000u) | 0x33800000u);  // 2^-24
  const float subnormal = float(word & 0x3FFu) * sign_and_unit;
  return IS_CUDA != 0 || (word & 0x7C00u) != 0u ? normal : subnormal;
}

FN float sub_scale(uint word, int index) {
  const uint nibble = word >> 4 * index & 15u;
  if (has_nibble_sub_scales()) return float(is_lattice() ? 2u * nibble + 1u : nibble);
  if (!has_codebook()) return signed_byte(word, index);
  const uint bits = word >> 8 * index & 0xFFu;
  const uint exponent = bits >> 3 & 15u;
  const uint mantissa = (bits & 7u) + (exponent > 0u ? 8u : 0u);
  const float e4m3 = float(mantissa << max(exponent, 1u)) * 0.0009765625f;  // 2^-10
  const float e8m0 = uintBitsToFloat((max(bits, 1u) - 1u) << 23);  // Subnormal ones become 0.
  const float whole = signed_byte(word, index);
  return kSubScaleType == kE8m0SubScales ? e8m0 : kSubScaleType == kE4m3SubScales ? e4m3 : whole;
}

// Returns the scales of the two groups, and then their offsets. A scale has at most 22 significant
// bits, which cuda/kernels/matmul_mma.cuh needs.
FN vec4 unpack_scales(PackedScales loaded, int lane) {
  const bool is_wide = op.panels.has_wide_scales != 0;
  const uint narrow = kOffsets == 0u ? loaded.scale >> ((lane & 1) * 16) : loaded.scale;
  const vec2 of_halves = vec2(half_scale(narrow), half_scale(narrow >> 16));
  const vec2 of_floats = uintBitsToFloat(uvec2(loaded.scale, loaded.offset));
  const vec2 both = is_wide ? of_floats : of_halves;
  const uint halvings = has_codebook() ? kLatticeShift : quant_shift();
  precise float scale = both.x * uintBitsToFloat((127u - halvings) << 23);
  const float offset = both.y;
  const uint own = loaded.sub_scales >> (lane * sub_scale_bits() & 31);
  const uint ones = is_lattice() ? 0u : 0x01010101u;
  const uint sub_scales = op.panels.sub_scales_at >= 0 ? own : ones;
  precise vec2 scales =
      vec2(scale * sub_scale(sub_scales, 0), scale * sub_scale(sub_scales, int(1u + kOffsets)));
  precise vec2 offsets = vec2(offset * sub_scale(sub_scales, 1), offset * sub_scale(sub_scales, 3));
  return vec4(uintBitsToFloat(floatBitsToUint(scales) & ~3u),
              kOffsets != 0u ? offsets : vec2(0.0f));
}

FN Unit dequantize_unit(Packed loaded, int lane) {
  Unit unit;
  unit.first = uvec4(unpack_pair(loaded.pairs[0], lane, 0), unpack_pair(loaded.pairs[1], lane, 1));
  unit.second = uvec4(unpack_pair(loaded.pairs[2], lane, 2), unpack_pair(loaded.pairs[3], lane, 3));
  const vec4 factors = has_float_weights() ? vec4(0.0f) : unpack_scales(loaded.scales, lane);
  unit.scales = vec2(factors.x, factors.y);
  unit.offsets = vec2(factors.z, factors.w);
  return unit;
}
