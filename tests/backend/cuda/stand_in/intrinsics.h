// What CUDA gives to kernels, after NVIDIA's programming guide and PTX manual. It comes ahead of
// each kernel's CUDA source, which a C++ compiler can then build.
#pragma once
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "backend/cuda/stand_in/ptx.h"

#define __device__
#define __forceinline__ inline
#define __global__ __attribute__((visibility("default")))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define threadIdx plait::stand_in::thread_index
#define blockIdx plait::stand_in::block_index
#define blockDim plait::stand_in::block_size
#define gridDim plait::stand_in::grid_size

struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

template <class T>
T __ldg(const T* at) {
  plait::stand_in::expect(reinterpret_cast<std::uintptr_t>(at) % alignof(T) == 0,
                          "a load is misaligned");
  return *at;
}

inline void __syncthreads() { plait::stand_in::meet_block(); }

template <class T>
T __shfl_xor_sync(unsigned /*lanes*/, T x, int mask) {
  const auto* all = plait::stand_in::meet_warp({std::bit_cast<unsigned>(x)});
  return std::bit_cast<T>(all[(threadIdx.x ^ mask) % plait::stand_in::warp_size][0]);
}

inline int __dp4a(int a, int b, int sum) {
  unsigned total = sum;
  for (int shift = 0; shift < 32; shift += 8) {
    total += static_cast<std::int8_t>(a >> shift) * static_cast<std::int8_t>(b >> shift);
  }
  return static_cast<int>(total);
}

inline int __popc(unsigned bits) { return std::popcount(bits); }
inline unsigned __umulhi(unsigned a, unsigned b) { return std::uint64_t{a} * b >> 32; }

template <class T>
T atomicAdd(T* at, T more) {
  return __atomic_fetch_add(at, more, __ATOMIC_RELAXED);
}
inline unsigned atomicAnd(unsigned* at, unsigned mask) {
  return __atomic_fetch_and(at, mask, __ATOMIC_RELAXED);
}
inline unsigned atomicOr(unsigned* at, unsigned mask) {
  return __atomic_fetch_or(at, mask, __ATOMIC_RELAXED);
}

inline float __fdividef(float a, float b) { return a / b; }
inline void __threadfence() {}
inline void __syncwarp() { plait::stand_in::meet_warp({}); }

template <class T>
T __ldcg(const T* at) {
  return __ldg(at);
}

template <class T>
T __shfl_sync(unsigned /*lanes*/, T x, int lane) {
  const auto* all = plait::stand_in::meet_warp({std::bit_cast<unsigned>(x)});
  return std::bit_cast<T>(all[lane % plait::stand_in::warp_size][0]);
}

inline bool __any_sync(unsigned /*lanes*/, bool holds) {
  const auto* all = plait::stand_in::meet_warp({holds});
  return std::any_of(all, all + plait::stand_in::warp_size, [](auto& each) { return each[0]; });
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
  unsigned word = 0;
  for (int at = 0; at < 4; ++at) word |= (bytes >> 8 * (selector >> 4 * at & 7) & 0xFF) << 8 * at;
  return word;
}
