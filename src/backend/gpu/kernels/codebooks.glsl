// Turns quants into the levels of a codebook, and a lattice's codes into quants, for weights.glsl.
//
// Eight quants come in one word. The first four are its bytes' low nibbles, and the rest the high.
CONSTANT(4, kLevels0)  // The codebook, four levels to a word.
CONSTANT(5, kLevels1)
CONSTANT(6, kLevels2)
CONSTANT(7, kLevels3)
CONSTANT(9, kTwoCodeBits)  // panel_layout.h describes a lattice's codes.
CONSTANT(10, kIndexBits)

#if IS_CUDA
// One prmt picks four of eight bytes, by four neighbouring nibbles.
FN uint pick_levels(uint places, uint halves, uint quant_bits) {
  const uint low = __byte_perm(kLevels0, kLevels1, places);
  return quant_bits < 4u ? low : __byte_perm(low, __byte_perm(kLevels2, kLevels3, places), halves);
}

FN uvec2 look_up(uint quants, uint quant_bits) {
  const uint places = quants & 0x77777777u;
  const uint halves = (quants >> 1 & 0x44444444u) | 0x32103210u;
  const uint first = pick_levels(places, halves, quant_bits);
  const uint second = pick_levels(places >> 16, halves >> 16, quant_bits);
  return uvec2(__byte_perm(first, second, 0x6420u), __byte_perm(first, second, 0x7531u));
}
#else
// SPIR-V has no byte shuffle. Each bit of the quants halves the candidates, in four bytes at once.
#define CHOOSE(mask, if_clear, if_set) ((if_clear) & ~(mask) | (if_set) & (mask))

FN uint byte_masks(uint quants, int bit) {
  const uint ones = quants >> bit & 0x01010101u;
  return (ones << 8) - ones;
}

FN uvec4 repeated_levels(int at) {
  return (uvec4(kLevels0, kLevels1, kLevels2, kLevels3) >> 8 * at & 0xFFu) * 0x01010101u;
}

FN uint unsigned_lowest() { return repeated_levels(0).x ^ 0x80808080u; }

// Levels that count upwards, as Q3_K's do, need only an addition.
FN bool counts_upwards(uint quant_bits) {
  return quant_bits < 4u && (kLevels0 ^ 0x80808080u) == unsigned_lowest() + 0x03020100u &&
         (quant_bits < 3u || (kLevels1 ^ 0x80808080u) == unsigned_lowest() + 0x07060504u);
}

FN uint look_up_quad(uint quants, uint quant_bits) {
  if (counts_upwards(quant_bits)) return ((quants & 0x07070707u) + unsigned_lowest()) ^ 0x80808080u;
  const uvec4 odd = uvec4(byte_masks(quants, 0));
  const uvec4 even_twos = CHOOSE(odd, repeated_levels(0), repeated_levels(1));
  if (quant_bits == 1u) return even_twos.x;
  const uvec4 odd_twos = CHOOSE(odd, repeated_levels(2), repeated_levels(3));
  const uvec4 fours = CHOOSE(uvec4(byte_masks(quants, 1)), even_twos, odd_twos);
  if (quant_bits == 2u) return fours.x;
  const uvec2 eights = CHOOSE(uvec2(byte_masks(quants, 2)), fours.xz, fours.yw);
  return quant_bits == 3u ? eights.x : CHOOSE(byte_masks(quants, 3), eights.x, eights.y);
}

// That is too slow for the GEMV, which uses a weight only once. It has room for a table, where each
// byte finds its two levels in the two halves of a word.
#ifdef HAS_LEVEL_TABLE
#if IS_WEBGPU
SHARED(uint, level_table, 256)  // No CONSTANT can size an array there.
#else
SHARED(uint, level_table, kCoding == kWithCodebook ? 256 : 1)
#endif

FN void fill_level_table() {
  UNROLL for (uint first = 0u; first < 256u; first += kGroupThreads) {
    const uint both = first + THREAD;
    level_table[both] = look_up_quad((both | both << 12) & 0x000F000Fu, 4u) & 0x00FF00FFu;
  }
  barrier();
}
#endif

FN uvec2 look_up(uint quants, uint quant_bits) {
#ifdef HAS_LEVEL_TABLE
  if (quant_bits > 1u && !counts_upwards(quant_bits)) {
    const uint front = level_table[quants & 0xFFu] | level_table[quants >> 8 & 0xFFu] << 8;
    const uint back = level_table[quants >> 16 & 0xFFu] | level_table[quants >> 24] << 8;
    return uvec2((front & 0xFFFFu) | back << 16, front >> 16 | (back & 0xFFFF0000u));
  }
#endif
  return uvec2(look_up_quad(quants, quant_bits), look_up_quad(quants >> 4, quant_bits));
}
#endif

// Returns the first bit of a pair's code, within its block.
FN uint code_start(int lane, int pair) {
  return uint(2 * lane + (pair >> 1)) * kTwoCodeBits + uint(pair & 1) * (kTwoCodeBits / 2u);
}

FN uint point_at(uint code) {
  return READ_AT(weight_words, op.points_at + int(code & ((1u << kIndexBits) - 1u)), 0);
}

// The code starts in the first of the words.
FN uint expand_code(uvec2 words, int lane, int pair) {
  const uint shift = code_start(lane, pair) % 32u;
  const uint code = words.x >> shift | words.y << 1 << (31u - shift);
  const uint code_bits = (kTwoCodeBits + 1u) / 2u;
  const uint index_bits = code_bits >= 2u * kIndexBits ? 2u * kIndexBits : kIndexBits;
  const uint sign_bits = code_bits - index_bits;
  const uint has_sign_first = kTwoCodeBits & uint(pair) & 1u;

  uint quants = point_at(code >> has_sign_first);
  if (index_bits > kIndexBits) quants |= point_at(code >> kIndexBits) << 4;
  uint signs = (has_sign_first != 0u ? code : code >> index_bits) & ((1u << sign_bits) - 1u);
  if (sign_bits <= 1u) return quants | signs * 0x88888888u;
  if (sign_bits == 7u) signs |= uint(bitCount(signs)) << 7;
  const uint spread = 0x00204081u << 3;  // It moves bit n of a nibble to byte n.
  return quants | ((signs & 0x0Fu) * spread & 0x08080808u) |
         ((signs & 0xF0u) * spread & 0x80808080u);
}
