// Butterfly reductions over a lane group, which is `size` neighbouring threads, a power of two. All
// threads of the workgroup must make each call. The tree is fixed, so the subgroup size changes no
// bit.
SHARED(uint, exchanged, 128)

FN uint from_partner(uint x, uint distance) {
#if HAS_SUBGROUPS
  if (distance < kSubgroupSize) return subgroup_xor(x, distance);
#endif
  exchanged[THREAD] = x;
  barrier();
  const uint other = exchanged[THREAD ^ distance];
  barrier();
  return other;
}

FN float lane_group_sum(float x, uint size) {
  precise float sum = x;
  UNROLL_LATER for (uint distance = 1u; distance < size; distance *= 2u) {
    sum += uintBitsToFloat(from_partner(floatBitsToUint(sum), distance));
  }
  return sum;
}

FN float lane_group_max(float x, uint size) {
  UNROLL_LATER for (uint distance = 1u; distance < size; distance *= 2u) {
    x = max(x, uintBitsToFloat(from_partner(floatBitsToUint(x), distance)));
  }
  return x;
}

FN uint lane_group_max_uint(uint x, uint size) {
  UNROLL_LATER for (uint distance = 1u; distance < size; distance *= 2u) {
    x = max(x, from_partner(x, distance));
  }
  return x;
}
