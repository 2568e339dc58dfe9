// Compiles a stretch of one source file for a wider instruction set than the rest of the program.
//
// A compiler flag would also widen the file's copies of shared inline functions, which the linker
// may then pick for every CPU. So all that the kernels include is included here, beforehand.
#pragma once
#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "backend/cpu/kernels.h"
#include "backend/cpu/tiling.h"
#include "backend/recurrence.h"
#include "base/error.h"
#include "base/half.h"
#include "base/math.h"

#define PLAIT_PRAGMA(text) _Pragma(#text)
#define PLAIT_UNROLL PLAIT_PRAGMA(GCC unroll 32)
#define PLAIT_INLINE [[gnu::always_inline]] inline

#ifdef __clang__
#define PLAIT_BEGIN_TARGET(features) \
  PLAIT_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define PLAIT_END_TARGET PLAIT_PRAGMA(clang attribute pop)
#else
#define PLAIT_BEGIN_TARGET(features) \
  PLAIT_PRAGMA(GCC push_options) PLAIT_PRAGMA(GCC target features)
#define PLAIT_END_TARGET PLAIT_PRAGMA(GCC pop_options)
#endif

namespace plait::backend::cpu {

// An instruction set may hide these three with its own.
inline constexpr bool kCanPrefetch = true;
using CachedHalf = Half;  // The KV cache's half floats, which are all finite.
template <std::uint32_t word>
inline constexpr std::uint32_t kInEachLane = word;

// Four of a block's activation quants. They are named by index, so that NEON can take them as a
// lane.
struct InputQuad {
  const std::int8_t* quants;
  int index;

  PLAIT_INLINE std::uint32_t word() const {
    std::uint32_t four = 0;
    std::memcpy(&four, quants + 4 * index, sizeof(four));
    return four;
  }
};

}  // namespace plait::backend::cpu
