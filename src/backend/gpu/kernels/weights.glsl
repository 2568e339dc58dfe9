// Loads and dequantizes the micro-panels that micro_panels.h describes. The kernel binds `weights`
// as uvec4 and `weight_words` as uint, and has `op.micro_panels`. A micro-panel is named by its
// first vector, and a lane is one of its rows.
CONSTANT(0, kBits)
CONSTANT(1, kGroups)  // A block has this many groups.
CONSTANT(2, kOffsets)

FN bool has_float_weights() { return kBits >= 16u; }

// One unit of a row as it lies in memory: eight floats, of which half floats need only `low`, or
// one block of quants. Loading is separate from dequantizing, so that it can run ahead.
struct Packed {
  uvec4 low;
  uvec4 high;
  uint sub_scales;
  uint scale;
  uint offset;
};

// A unit that is ready to multiply: eight floats, or 32 signed quants with a float scale and offset
// for each group.
struct Unit {
  uvec4 first;
  uvec4 second;
  vec2 scales;
  vec2 offsets;
};

FN int units_per_block() { return has_float_weights() ? 4 : 1; }
FN int sub_scale_bytes() { return int(kGroups * (1u + kOffsets)); }

FN Packed load_unit(int micro_panel, int lane, int unit) {
  Packed loaded;
  const int vectors = kBits == 8u || kBits == 32u ? 2 : 1;
  const int at = micro_panel + unit * vectors * kMicroPanelRows + lane;
  loaded.low = weights[at];
  loaded.high = uvec4(0u);
  if (vectors == 2) loaded.high = weights[at + kMicroPanelRows];
  loaded.sub_scales = 0x01010101u;
  loaded.scale = 0u;
  loaded.offset = 0u;
  if (has_float_weights()) return loaded;

  const int start = 4 * micro_panel;
  if (kBits == 5u || kBits == 6u) {
    const int high_at =
        start + op.micro_panels.high_bits_at + unit * int(kBits - 4u) * kMicroPanelRows + lane;
    loaded.high.x = weight_words[high_at];
    if (kBits == 6u) loaded.high.y = weight_words[high_at + kMicroPanelRows];
  }
  if (op.micro_panels.sub_scales_at >= 0) {
    const int byte_at = (unit * kMicroPanelRows + lane) * sub_scale_bytes();
    loaded.sub_scales = weight_words[start + op.micro_panels.sub_scales_at + (byte_at >> 2)];
  }
  const int super_block = int((float(unit) + 0.5f) * op.micro_panels.super_blocks_per_block);
  const int halves = (1 + op.micro_panels.has_wide_scales) * int(1u + kOffsets);
  const int scale_at =
      start + op.micro_panels.scales_at + ((super_block * kMicroPanelRows + lane) * halves >> 1);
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
  // This subtracts the zero point from each byte, with no borrow from the next.
  return (quants + (128u - (1u << (kBits - 1u))) * 0x01010101u) ^ 0x80808080u;
}

FN float signed_byte(uint word, int index) { return float(int(word << (24 - 8 * index)) >> 24); }

// Converts the word's low half. Many super-block scales are subnormal half floats, which Vulkan
// lets a device flush to zero.
FN float half_scale(uint word) {
  if (IS_CUDA != 0 || (word & 0x7C00u) != 0u) return low_half(word);
  return float(word & 0x3FFu) * ((word & 0x8000u) != 0u ? -5.9604645e-8f : 5.9604645e-8f);  // 2^-24
}

FN Unit dequantize_unit(Packed loaded, int lane) {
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
  const bool is_wide = op.micro_panels.has_wide_scales != 0;
  const uint narrow = kOffsets == 0u ? loaded.scale >> ((lane & 1) * 16) : loaded.scale;
  const float scale = is_wide ? uintBitsToFloat(loaded.scale) : half_scale(narrow);
  const float offset = is_wide ? uintBitsToFloat(loaded.offset) : half_scale(narrow >> 16);
  const uint sub_scales = loaded.sub_scales >> ((lane * sub_scale_bytes() & 3) * 8);
  precise vec2 scales = vec2(scale * signed_byte(sub_scales, 0),
                             scale * signed_byte(sub_scales, int(1u + kOffsets)));
  precise vec2 offsets =
      vec2(offset * signed_byte(sub_scales, 1), offset * signed_byte(sub_scales, 3));
  unit.scales = scales;
  if (kOffsets != 0u) unit.offsets = offsets;
  return unit;
}
