// Measures the integer peak as multiply_at_peak.comp does, but on tensor cores. A subgroup's round
// is 4 * 16 * 16 * 32 multiply-adds.
#if HAS_TENSOR_CORES
WRITES(0, int, checksums)
PARAMETERS(uint rounds;)
SHARED(uint, words, 128)

CONST int kChains = 4;
CONST int kRepeats = 16 * 16 * 32 / (kFragmentRows * kFragmentColumns * kFragmentDepth);

FN void main() {
  words[THREAD] = THREAD * 0x9E3779B9u + GROUP_X;
  barrier();
  LeftFragment left;
  RightFragment right;
  LOAD_LEFT(left, words, 0);
  LOAD_RIGHT(right, words, 0);
  SumFragment sums[kChains];
  UNROLL for (int chain = 0; chain < kChains; ++chain) sums[chain] = SumFragment(chain);
  for (int done = 0; done < int(p.rounds) * kRepeats; ++done) {
    UNROLL for (int chain = 0; chain < kChains; ++chain) {
      sums[chain] = multiply_fragments(left, right, sums[chain]);
    }
  }
  int checksum = 0;
  UNROLL for (int chain = 0; chain < kChains; ++chain) {
    UNROLL for (int at = 0; at < sums[chain].length(); ++at) checksum ^= sums[chain][at];
  }
  if (GROUP_X == 0u || checksum == int(p.rounds << 20)) checksums[THREAD] = checksum;
}
#else
FN void main() {}  // The host never dispatches this.
#endif
