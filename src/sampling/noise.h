// Noise for the Gumbel-max trick: the argmax of logit plus Gumbel noise is a sample of the softmax.
// The noise is a pure function of seed, sample, position and token id, so a token does not depend
// on the batch, and a drafter can use the same noise as the model.
#pragma once
#include <bit>
#include <cstdint>

#include "base/math.h"
#include "sampling/passes.h"

namespace plait::sampling {

// Think of each token as waiting an exponential time; its noise is -log(time). The shortest wait in
// a block of 64 is exponential with rate 64, it is equally likely to be any token's, and each other
// token then waits a fresh exponential time more. Generated in that order, the times are still
// independent, and one hash bounds the noise of a whole block.
class Noise {
 public:
  Noise(std::uint64_t seed, int sample, int position)
      : key_(hash(hash(hash(0, seed), sample), position)) {}
  explicit Noise(std::uint64_t key) : key_(key) {}

  std::uint64_t key() const { return key_; }  // A GPU computes the same noise from this.

  // The result is between -4.4 and 41.
  double at(TokenId id) const {
    const std::uint64_t bits = block_bits(id / kBlockTokens);
    const double shortest = wait(bits) / kBlockTokens;
    return -math::log(is_first(bits, id) ? shortest : shortest + wait(hash(key_, id)));
  }

  // Upper bounds on at(), which take no logarithm.
  double block_bound(int block) const {
    return bound_for(block_bits(block)) + kAboveLn2 * std::countr_zero(unsigned{kBlockTokens});
  }
  double bound(TokenId id) const {
    const int block = id / kBlockTokens;
    return is_first(block_bits(block), id) ? block_bound(block) : bound_for(hash(key_, id));
  }

 private:
  static constexpr double kAboveLn2 = 0.6932;

  // Output number `counter` of the SplitMix64 generator that starts at `key`.
  static std::uint64_t hash(std::uint64_t key, std::uint64_t counter) {
    std::uint64_t bits = key + (counter + 1) * 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
  }

  // The top 52 bits make a uniform u, and the wait is -log(1 - u), which is at least u.
  static double wait(std::uint64_t bits) {
    return -math::log(1 - (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52);
  }
  static double bound_for(std::uint64_t bits) { return kAboveLn2 * (std::countl_zero(bits) + 1); }

  static bool is_first(std::uint64_t bits, TokenId id) { return (bits ^ id) % kBlockTokens == 0; }
  std::uint64_t block_bits(int block) const { return hash(key_, kLastId + 1 + block); }

  std::uint64_t key_;
};

}  // namespace plait::sampling
