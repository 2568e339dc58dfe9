// The constants and parameters that the host shares with the kernels.
#pragma once
#include <cstdint>

namespace plait::backend::gpu {

using uint = std::uint32_t;

#define CONST inline constexpr
#include "backend/gpu/kernels/interface.glsl"
#undef CONST

inline constexpr std::int64_t kWordBytes = 4;
inline constexpr std::int64_t kVectorBytes = 16;

}  // namespace plait::backend::gpu
