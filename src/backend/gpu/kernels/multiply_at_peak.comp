// Multiplies bytes in registers, as fast as the device can, to measure its integer peak.
WRITES(0, int, checksums)  // There is one for each thread of the first workgroup.
PARAMETERS(uint rounds;)

CONST uint kChains = 16u;

FN void main() {
  int sums[kChains];
  UNROLL for (uint chain = 0u; chain < kChains; ++chain) sums[chain] = int(THREAD + chain);
  // Each dot product takes the last sum as an operand, so no compiler can shorten the loop.
  for (uint done = 0u; done < p.rounds; ++done) {
    UNROLL for (uint chain = 0u; chain < kChains; ++chain) {
      sums[chain] = dot4(uint(sums[chain]), 0x01FF0203u + GROUP_X, sums[chain]);
    }
  }
  int checksum = 0;
  UNROLL for (uint chain = 0u; chain < kChains; ++chain) checksum ^= sums[chain];
  if (GROUP_X == 0u || checksum == int(p.rounds << 20)) checksums[THREAD] = checksum;
}
