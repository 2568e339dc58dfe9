// Writes activations as 8-bit quants, in the layout that interface.glsl describes. Eight
// neighbouring threads hold a block, a quad each. The kernel binds `quants` as uint, and includes
// lane_groups.glsl, whose rule for callers holds here too.
//
// An RMSNorm before a matmul is deferred. Its factor is the same for a whole row, so it changes no
// quant, and can wait for the matmul's epilogue. The kernel that makes the row then needs only its
// own blocks: it quantizes them times the gains, and notes their sums of squares.

struct QuadPlace {
  bool is_real;  // Otherwise the thread only keeps the others company.
  int row;
  int quad;
  int blocks;
  int pitch;
};

FN QuadPlace quad_place(bool is_real, int row, int quad, int blocks, int pitch) {
  QuadPlace place;
  place.is_real = is_real;
  place.row = row;
  place.quad = quad;
  place.blocks = blocks;
  place.pitch = pitch;
  return place;
}

FN void store_in_plane(QuadPlace place, int plane, int at, float x) {
  quants[(8 + plane) * place.blocks * place.pitch + at] = floatBitsToUint(x);
}

FN void store_quantized(QuadPlace place, vec4 x) {
  uint amax_bits = 0u;  // A NaN wins, and so reaches the matmul's result.
  UNROLL for (int at = 0; at < 4; ++at) amax_bits = max(amax_bits, magnitude_bits(x[at]));
  const float amax = uintBitsToFloat(lane_group_max_uint(amax_bits, 8u));
  precise float reciprocal = amax > 1e-30f ? 127.0f / amax : 0.0f;
  precise float scale = amax / 127.0f;

  uint word = 0u;
  int sum = 0;
  UNROLL for (int at = 0; at < 4; ++at) {
    precise float scaled = x[at] * reciprocal;
    const int quant = int(roundEven(scaled));
    word |= (uint(quant) & 0xFFu) << (8 * at);
    sum += quant;
  }
  const float own_half = lane_group_sum(float(sum), 4u);
  const float other_half = uintBitsToFloat(from_partner(floatBitsToUint(own_half), 4u));
  precise float half_sum = own_half * scale;
  precise float whole_sum = (own_half + other_half) * scale;
  if (!place.is_real) return;

  const int at = place.quad / 8 * place.pitch + place.row;
  const int lane = place.quad % 8;
  quants[8 * at + lane] = word;
  if (lane == 1) store_in_plane(place, kScalePlane, at, scale);
  if (lane == 2) store_in_plane(place, kSumPlane, at, whole_sum);
  if (lane % 4 == 0) store_in_plane(place, kHalfSumPlane + lane / 4, at, half_sum);
}

// Returns what to quantize for a deferred norm.
FN vec4 defer_norm(QuadPlace place, vec4 x, vec4 gain) {
  precise float own = fma(x.w, x.w, fma(x.z, x.z, fma(x.y, x.y, x.x * x.x)));
  const float squares = lane_group_sum(own, 8u);
  if (place.is_real && place.quad % 8 == 0) {
    store_in_plane(place, kSquaresPlane, place.row * place.blocks + place.quad / 8, squares);
  }
  precise vec4 gained = x * gain;
  return gained;
}
