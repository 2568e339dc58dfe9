// Vector operations that are the same for every instruction set.
#pragma once
#include "backend/cpu/isa/target.h"

namespace plait::backend::cpu::PLAIT_ISA {

inline constexpr int kCacheLineBytes = 64;
inline constexpr int kSumVectors = kSumLanes / kLanes;
inline constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

// These are aligned like a float, so that any address will do.
using LooseFloats [[gnu::aligned(4), gnu::may_alias]] = Floats;
using LooseWords [[gnu::aligned(4), gnu::may_alias]] = Words;

PLAIT_INLINE Floats load(const float* from) { return *reinterpret_cast<const LooseFloats*>(from); }
PLAIT_INLINE Floats load(const std::int8_t* from) {
  return __builtin_convertvector(load_ints(from), Floats);
}
PLAIT_INLINE void store(float* to, Floats x) { *reinterpret_cast<LooseFloats*>(to) = x; }
PLAIT_INLINE Floats abs(Floats x) { return (Floats)((Words)x & 0x7FFFFFFFU); }

// Returns `x` in the lanes whose index, counted from `first_index`, is in the range, and
// `otherwise` in the rest.
PLAIT_INLINE Floats keep(Floats x, int first_index, Range range, float otherwise) {
  Ints index{};
  PLAIT_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) index[lane] = lane;
  const auto place = (Words)(index + (first_index - range.first));
  return place < static_cast<std::uint32_t>(range.end - range.first) ? x : splat(otherwise);
}

// Moves lane i + distance to lane i. GCC 14 wrongly warns that this reads `shifted` before it is
// set.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
template <int distance>
PLAIT_INLINE Floats shift_down(Floats x) {
  Floats shifted{};
  PLAIT_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) shifted[lane] = x[lane ^ distance];
  return shifted;
}
#pragma GCC diagnostic pop

template <int half = kLanes / 2>
PLAIT_INLINE float max_of(Floats x) {
  if constexpr (half == 0) {
    return x[0];
  } else {
    return max_of<half / 2>(max(x, shift_down<half>(x)));
  }
}

template <int half = kLanes / 2>
PLAIT_INLINE float sum_of(Floats x) {
  if constexpr (half == 0) {
    return x[0];
  } else {
    return sum_of<half / 2>(x + shift_down<half>(x));
  }
}

// The running sums of arithmetic.h, however wide a vector is.
struct LaneSums {
  Floats parts[kSumVectors];
};

PLAIT_INLINE float sum_of(LaneSums sums) {
  PLAIT_UNROLL
  for (int half = kSumVectors / 2; half > 0; half /= 2) {
    PLAIT_UNROLL
    for (int part = 0; part < half; ++part) sums.parts[part] += sums.parts[part + half];
  }
  return sum_of(sums.parts[0]);
}

// This is math::exp on vectors, for x up to math::kExpMax.
PLAIT_INLINE Floats exp(Floats x) {
  const Floats shifted = fma(x, splat(math::kLog2E), splat(math::kRoundingShift));
  const Floats n = shifted - math::kRoundingShift;
  const Floats r = fma(n, splat(-math::kLn2Low), fma(n, splat(-math::kLn2High), x));
  Floats power = splat(math::kExpPolynomial[0]);
  PLAIT_UNROLL
  for (size_t term = 1; term < math::kExpPolynomial.size(); ++term) {
    power = fma(power, r, splat(math::kExpPolynomial[term]));
  }
  return x >= math::kExpMin ? (Floats)((Words)power + ((Words)shifted << 23)) : Floats{};
}

// Returns cap * tanh(x / cap). Adding zero times x keeps a NaN, which exp would lose.
PLAIT_INLINE Floats soft_cap(Floats x, float cap) {
  const Floats decay = exp(min(splat(math::kExpMax), x * (-2 / cap)));
  return fma(x, Floats{}, (1 - decay) / (1 + decay) * cap);
}

// Reads a list of equal chunks into the cache, a little at a time, so that it overlaps arithmetic.
struct Lookahead {
  std::span<const std::byte* const> chunks;
  int chunk_bytes = 0;
  int done_bytes = 0;
};

PLAIT_INLINE void advance(Lookahead& ahead) {
  if (!kCanPrefetch || ahead.chunks.empty()) return;
  __builtin_prefetch(ahead.chunks[0] + ahead.done_bytes, 0, 2);
  __builtin_prefetch(ahead.chunks[0] + ahead.done_bytes + kCacheLineBytes, 0, 2);
  ahead.done_bytes += 2 * kCacheLineBytes;
  if (ahead.done_bytes >= ahead.chunk_bytes) ahead = {ahead.chunks.subspan(1), ahead.chunk_bytes};
}

// The register tile of every float matmul: for k ascending, sums[row][column] += left[row *
// left_stride + k] * right[column][k * right_stride].
template <int rows, int columns, class Element>
PLAIT_INLINE void accumulate(Floats (&sums)[rows][columns], const float* left,
                             std::ptrdiff_t left_stride, const Element* const (&right)[columns],
                             std::ptrdiff_t right_stride, Range depth, Lookahead& ahead) {
  // Fetching faster than `right` is read fills the queue of misses, and stalls the arithmetic.
  constexpr int kStepBytes = columns * kLanes * sizeof(Element);
  constexpr int kStepsPerFetch = std::max<int>(1, 2 * kCacheLineBytes / kStepBytes);
  for (std::ptrdiff_t k = depth.first; k < depth.end; ++k) {
    if (k % kStepsPerFetch == 0) advance(ahead);
    // Beside the sums, there are registers only for the tile's shorter side.
    if constexpr (rows < columns) {
      Floats factors[rows];
      PLAIT_UNROLL
      for (int row = 0; row < rows; ++row) factors[row] = splat(left[row * left_stride + k]);
      PLAIT_UNROLL
      for (int column = 0; column < columns; ++column) {
        const Floats loaded = load(right[column] + k * right_stride);
        PLAIT_UNROLL
        for (int row = 0; row < rows; ++row) {
          sums[row][column] = fma(factors[row], loaded, sums[row][column]);
        }
      }
    } else {
      Floats loaded[columns];
      PLAIT_UNROLL
      for (int column = 0; column < columns; ++column) {
        loaded[column] = load(right[column] + k * right_stride);
      }
      PLAIT_UNROLL
      for (int row = 0; row < rows; ++row) {
        const Floats factor = splat(left[row * left_stride + k]);
        PLAIT_UNROLL
        for (int column = 0; column < columns; ++column) {
          sums[row][column] = fma(factor, loaded[column], sums[row][column]);
        }
      }
    }
  }
}

// Calls Tile::run<n>(first, arguments...) for tiles of nearly equal size that cover `count`.
template <class Tile, int max_size, class... Arguments>
void run_tile(int size, int first, Arguments&... arguments) {
  if (size == max_size) return Tile::template run<max_size>(first, arguments...);
  if constexpr (max_size > 1) run_tile<Tile, max_size - 1>(size, first, arguments...);
}

template <class Tile, int max_size, class... Arguments>
void run_tiles(int count, Arguments&... arguments) {
  for (int first = 0, tiles = ceil_div(count, max_size); tiles > 0; --tiles) {
    const int size = ceil_div(count - first, tiles);
    run_tile<Tile, max_size>(size, first, arguments...);
    first += size;
  }
}

}  // namespace plait::backend::cpu::PLAIT_ISA
