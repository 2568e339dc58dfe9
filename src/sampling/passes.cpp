#include "sampling/passes.h"

#include "base/math.h"

// The dynamic loader picks a clone for the CPU, which happens too early for the thread sanitizer.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && \
    !defined(__SANITIZE_THREAD__)
#define PLAIT_WIDEST_VECTORS __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define PLAIT_WIDEST_VECTORS
#endif

// Comparisons are made on integers, which compilers vectorize without -ffast-math.
namespace plait::sampling {
namespace {

// Both of these need x <= 0.
[[gnu::always_inline]] inline float clamp_exponent(float x) {
  const std::uint32_t bits = std::bit_cast<std::uint32_t>(x);
  constexpr auto kMinBits = std::bit_cast<std::uint32_t>(math::kExpMin);
  return std::bit_cast<float>(bits < kMinBits ? bits : kMinBits);
}

// This avoids math::exp's fused multiply-add, which is a slow library call on older CPUs.
[[gnu::always_inline]] inline float unfused_exp(float x) {
  x = clamp_exponent(x);
  const float shifted = x * math::kLog2E + math::kRoundingShift;
  const float n = shifted - math::kRoundingShift;
  const float r = (x - n * math::kLn2High) - n * math::kLn2Low;
  float power = math::kExpPolynomial[0];
  for (size_t term = 1; term < math::kExpPolynomial.size(); ++term) {
    power = power * r + math::kExpPolynomial[term];
  }
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(power) +
                              (std::bit_cast<std::uint32_t>(shifted) << 23));
}

// Computes rank_of(level, id) >= min_rank in 32-bit lanes.
[[gnu::always_inline]] inline bool reaches(Level level, TokenId id, Rank min_rank) {
  return level >= level_of(min_rank) + (id > id_of(min_rank) ? 1 : 0);
}

template <bool times_exponent>
[[gnu::always_inline]] inline double sum_terms(const Level* levels, std::span<const Level> tops,
                                               Rank min_rank, float top, float scale) {
  // Each lane of a block has a sum of its own, so the vector width cannot change the order.
  std::array<double, kBlockTokens> sums{};
  for (int block = 0; block < std::ssize(tops); ++block) {
    const TokenId first = block * kBlockTokens;
    if (rank_of(tops[block], first) < min_rank) continue;
    for (int lane = 0; lane < kBlockTokens; ++lane) {
      const Level level = levels[first + lane];
      const float exponent = (to_logit(level) - top) * scale;
      float term = unfused_exp(exponent);
      if constexpr (times_exponent) term *= clamp_exponent(exponent);
      const std::int32_t mask = reaches(level, first + lane, min_rank) ? -1 : 0;
      sums[lane] += std::bit_cast<float>(std::bit_cast<std::int32_t>(term) & mask);
    }
  }
  double sum = 0;
  for (const double lane_sum : sums) sum += lane_sum;
  return sum;
}

}  // namespace

PLAIT_WIDEST_VECTORS bool convert_to_levels(std::span<const float> logits, Level* levels) {
  std::int32_t magnitude = 0;
  for (size_t id = 0; id < logits.size(); ++id) {
    magnitude = std::max(magnitude, std::bit_cast<std::int32_t>(logits[id]) & 0x7FFFFFFF);
    levels[id] = to_level(logits[id]);
  }
  return magnitude <= to_level(std::numeric_limits<float>::infinity());
}

PLAIT_WIDEST_VECTORS void apply_mask(std::span<const std::uint32_t> allowed, Level* levels) {
  for (const std::uint32_t word : allowed) {
#pragma GCC unroll 1
    for (int bit = 0; bit < 32; ++bit)
      levels[bit] = ((word >> bit) & 1) != 0 ? levels[bit] : kImpossible;
    levels += 32;
  }
}

PLAIT_WIDEST_VECTORS void find_block_tops(const Level* levels, std::span<Level> tops) {
  for (Level& block_top : tops) {
    Level top = kImpossible;
    for (int lane = 0; lane < kBlockTokens; ++lane) top = std::max(top, levels[lane]);
    block_top = top;
    levels += kBlockTokens;
  }
}

PLAIT_WIDEST_VECTORS int count_tokens(const Level* levels, std::span<const int> blocks,
                                      Rank min_rank) {
  constexpr int kLanes = 16;
  std::array<int, kLanes> counts{};
  for (const int block : blocks) {
    for (int part = 0; part < kBlockTokens; part += kLanes) {
      const TokenId first = block * kBlockTokens + part;
#pragma GCC unroll 1
      for (int lane = 0; lane < kLanes; ++lane) {
        counts[lane] += reaches(levels[first + lane], first + lane, min_rank) ? 1 : 0;
      }
    }
  }
  int count = 0;
  for (const int lane_count : counts) count += lane_count;
  return count;
}

PLAIT_WIDEST_VECTORS double sum_weights(const Level* levels, std::span<const Level> tops,
                                        Rank min_rank, float top, float scale) {
  return sum_terms<false>(levels, tops, min_rank, top, scale);
}

PLAIT_WIDEST_VECTORS double sum_weighted_logits(const Level* levels, std::span<const Level> tops,
                                                Rank min_rank, float top, float scale) {
  return sum_terms<true>(levels, tops, min_rank, top, scale);
}

}  // namespace plait::sampling
