// Reads a buffer once, as fast as the device can, to measure its bandwidth.
READS(0, uvec4, source)
WRITES(1, uint, checksums)  // Each thread writes its own, and only if it is not 0.
PARAMETERS(uint rounds;)

CONST uint kLoads = 8u;  // This many are in flight at once.

FN void main() {
  uint at = GROUP_X * p.rounds * kLoads * kGroupThreads + THREAD;
  uvec4 seen = uvec4(0u);
  for (uint done = 0u; done < p.rounds; ++done) {
    UNROLL for (uint load = 0u; load < kLoads; ++load) seen ^= source[at + load * kGroupThreads];
    at += kLoads * kGroupThreads;
  }
  const uint checksum = seen.x ^ seen.y ^ seen.z ^ seen.w;
  if (checksum != 0u) checksums[THREAD] = checksum;
}
