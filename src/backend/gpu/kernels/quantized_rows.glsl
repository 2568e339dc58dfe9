// Writes activations as 8-bit quants. A row is two vectors of quants for each block, and then two
// words for each block: its scale, and the sums of the quants of its two halves, in 16 bits each.
// The kernel binds `quants` as uvec4 and `quant_scales` as uvec2.

FN void store_quantized(int row, int block, int blocks, INOUT_ARRAY(vec4, quads, 8)) {
  uint amax_bits = 0u;  // A NaN wins, and so reaches the matmul's result.
  UNROLL for (int at = 0; at < kBlock; ++at) {
    amax_bits = max(amax_bits, magnitude_bits(quads[at / 4][at % 4]));
  }
  const float amax = uintBitsToFloat(amax_bits);
  const float reciprocal = amax > 1e-30f ? 127.0f / amax : 0.0f;

  const int row_start = row * (2 * blocks + (blocks + 1) / 2);
  uint sums = 0u;
  UNROLL for (int side = 0; side < 2; ++side) {
    uvec4 words = uvec4(0u);
    int sum = 0;
    UNROLL for (int at = 0; at < 16; ++at) {
      const int quant = int(roundEven(quads[4 * side + at / 4][at % 4] * reciprocal));
      words[at / 4] |= (uint(quant) & 0xFFu) << (at % 4 * 8);
      sum += quant;
    }
    quants[row_start + 2 * block + side] = words;
    sums |= (uint(sum) & 0xFFFFu) << (16 * side);
  }
  quant_scales[2 * (row_start + 2 * blocks) + block] = uvec2(floatBitsToUint(amax / 127.0f), sums);
}
