// For the preludes of Vulkan and WebGPU, whose own conversions may round any way they like.
uint half_bits(float x) {
  const uint sign_bit = floatBitsToUint(x) >> 16 & 0x8000u;
  const uint magnitude = floatBitsToUint(x) & 0x7FFFFFFFu;
  if (magnitude > 0x7F800000u) return sign_bit | 0x7E00u;
  if (magnitude >= 0x47800000u) return sign_bit | 0x7C00u;
  if (magnitude < 0x38800000u) return sign_bit | uint(roundEven(abs(x) * 16777216.0f));
  return sign_bit | (magnitude - 0x38000000u + 0xFFFu + (magnitude >> 13 & 1u)) >> 13;
}
