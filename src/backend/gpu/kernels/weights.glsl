// Reads the strips that strips.h describes. The kernel binds `weights` as uvec4 and `weight_words`
// as uint, and has `op.strips`. A strip is named by its first vector, and a lane is one of its rows.
CONSTANT(0, kBits)
CONSTANT(1, kGroups)  // In a block.
CONSTANT(2, kOffsets)

FN bool has_float_weights() { return kBits >= 16u; }

// Eight columns of a row of floats, as they lie in memory. Half floats need only `low`.
// Or one block of a row of integers. Loading is apart from unpacking, so that it can run ahead.
struct Packed {
  uvec4 low;
  uvec4 high;
  uint sub_scales;
  uint scale;
  uint offset;
};

// Eight floats, or 32 signed codes with a scale and an offset for each group.
struct Unit {
  uvec4 first;
  uvec4 second;
  vec2 scales;
  vec2 offsets;
};

FN int units_per_block() { return has_float_weights() ? 4 : 1; }
FN int multiplier_bytes() { return int(kGroups * (1u + kOffsets)); }

FN Packed load_unit(int strip, int lane, int unit) {
  Packed loaded;
  const int vectors = kBits == 8u || kBits == 32u ? 2 : 1;
  const int at = strip + unit * vectors * kStripRows + lane;
  loaded.low = weights[at];
  loaded.high = uvec4(0u);
  if (vectors == 2) loaded.high = weights[at + kStripRows];
  loaded.sub_scales = 0x01010101u;
  loaded.scale = 0u;
  loaded.offset = 0u;
  if (has_float_weights()) return loaded;

  const int start = 4 * strip;
  if (kBits == 5u || kBits == 6u) {
    const int high_at = start + op.strips.high_bits_at + unit * int(kBits - 4u) * kStripRows + lane;
    loaded.high.x = weight_words[high_at];
    if (kBits == 6u) loaded.high.y = weight_words[high_at + kStripRows];
  }
  if (op.strips.multipliers_at >= 0) {
    const int byte_at = (unit * kStripRows + lane) * multiplier_bytes();
    loaded.sub_scales = weight_words[start + op.strips.multipliers_at + (byte_at >> 2)];
  }
  const int super_block = int((float(unit) + 0.5f) * op.strips.super_blocks_per_block);
  const int halves = (1 + op.strips.has_wide_scales) * int(1u + kOffsets);
  const int scale_at = start + op.strips.scales_at + ((super_block * kStripRows + lane) * halves >> 1);
  loaded.scale = weight_words[scale_at];
  if (halves == 4) loaded.offset = weight_words[scale_at + 1];
  return loaded;
}

FN uvec4 halves_as_floats(uint first, uint second) {
  return uvec4(floatBitsToUint(low_half(first)), floatBitsToUint(high_half(first)),
               floatBitsToUint(low_half(second)), floatBitsToUint(high_half(second)));
}

FN uint signed_quad(Packed loaded, int quad) {
  if (kBits == 8u) return (quad < 4 ? loaded.low[quad & 3] : loaded.high[quad & 3]) ^ 0x80808080u;
  uint quants = loaded.low[quad / 2] >> (quad % 2 * 4) & 0x0F0F0F0Fu;
  if (kBits == 5u) quants |= (loaded.high.x >> quad & 0x01010101u) << 4;
  if (kBits == 6u) quants |= (loaded.high[quad / 4] >> (quad % 4 * 2) & 0x03030303u) << 4;
  if (kOffsets != 0u) return quants;
  // Takes the zero code from each byte, with no borrow from the next.
  return (quants + (128u - (1u << (kBits - 1u))) * 0x01010101u) ^ 0x80808080u;
}

FN float signed_byte(uint word, int index) { return float(int(word << (24 - 8 * index)) >> 24); }

// Of the word's low half. Many scales that stand over multipliers are subnormal half floats, which
// Vulkan lets a device take for zero.
FN float half_scale(uint word) {
  if (IS_CUDA != 0 || (word & 0x7C00u) != 0u) return low_half(word);
  return float(word & 0x3FFu) * ((word & 0x8000u) != 0u ? -5.9604645e-8f : 5.9604645e-8f);  // 2^-24
}

FN Unit unpack_unit(Packed loaded, int lane) {
  Unit unit;
  unit.first = loaded.low;
  unit.second = loaded.high;
  unit.scales = vec2(0.0f);
  unit.offsets = vec2(0.0f);
  if (kBits == 16u) {
    unit.first = halves_as_floats(loaded.low.x, loaded.low.y);
    unit.second = halves_as_floats(loaded.low.z, loaded.low.w);
  }
  if (has_float_weights()) return unit;

  UNROLL for (int quad = 0; quad < 4; ++quad) {
    unit.first[quad] = signed_quad(loaded, quad);
    unit.second[quad] = signed_quad(loaded, 4 + quad);
  }
  const bool is_wide = op.strips.has_wide_scales != 0;
  const uint narrow = kOffsets == 0u ? loaded.scale >> ((lane & 1) * 16) : loaded.scale;
  const float scale = is_wide ? uintBitsToFloat(loaded.scale) : half_scale(narrow);
  const float offset = is_wide ? uintBitsToFloat(loaded.offset) : half_scale(narrow >> 16);
  const uint sub_scales = loaded.sub_scales >> ((lane * multiplier_bytes() & 3) * 8);
  precise vec2 scales = vec2(scale * signed_byte(sub_scales, 0),
                             scale * signed_byte(sub_scales, int(1u + kOffsets)));
  precise vec2 offsets =
      vec2(offset * signed_byte(sub_scales, 1), offset * signed_byte(sub_scales, 3));
  unit.scales = scales;
  if (kOffsets != 0u) unit.offsets = offsets;
  return unit;
}
