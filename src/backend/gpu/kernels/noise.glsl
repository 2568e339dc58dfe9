// The Gumbel noise of sampling::Noise in 32-bit arithmetic, to within 1e-4. A uvec2 is a 64-bit
// number, low word first.

FN uvec2 multiply_64(uvec2 a, uvec2 b) {
  uint high;
  uint low;
  umulExtended(a.x, b.x, high, low);
  return uvec2(low, high + a.x * b.y + a.y * b.x);
}

FN uvec2 xor_shifted(uvec2 a, int shift) {
  return uvec2(a.x ^ (a.x >> shift | a.y << (32 - shift)), a.y ^ a.y >> shift);
}

FN uvec2 hashed(uvec2 key, uint counter) {
  uvec2 bits = multiply_64(uvec2(counter + 1u, 0u), uvec2(0x7F4A7C15u, 0x9E3779B9u));
  bits.x += key.x;
  bits.y += key.y + (bits.x < key.x ? 1u : 0u);
  bits = multiply_64(xor_shifted(bits, 30), uvec2(0x1CE4E5B9u, 0xBF58476Du));
  bits = multiply_64(xor_shifted(bits, 27), uvec2(0x133111EBu, 0x94D049BBu));
  return xor_shifted(bits, 31);
}

FN float uniform_from(uint low, uint high) {
  return (float(high) + (float(low >> 12) + 0.5f) / 1048576.0f) / 4294967296.0f;
}

// Returns -log(1 - u) for a uniform u. It keeps the precision of u near 0, and that of 1 - u near
// 1.
FN float exponential_from(uvec2 bits) {
  const float u = uniform_from(bits.x, bits.y);
  const float series = u * (1.0f + u * (0.5f + u * (0.33333333f + u * 0.25f)));
  return u < 0.0625f ? series : -log(uniform_from(~bits.x, ~bits.y));
}

FN float noise_at(uvec2 key, uint token) {
  const uvec2 block = hashed(key, 0x1000000u + token / 64u);
  const float later = (block.x ^ token) % 64u == 0u ? 0.0f : exponential_from(hashed(key, token));
  return -log(exponential_from(block) / 64.0f + later);
}
