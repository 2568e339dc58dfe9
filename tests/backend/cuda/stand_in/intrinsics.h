// What CUDA gives to kernels, after NVIDIA's programming guide and PTX manual. It comes ahead of
// each kernel's CUDA source, which a C++ compiler can then build.
#pragma once
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "backend/cuda/stand_in/stand_in.h"
#include "backend/cuda/stand_in/threads.h"
#include "base/half.h"

#define __device__
#define __forceinline__ inline
#define __global__ __attribute__((visibility("default")))
#define __launch_bounds__(...)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define threadIdx plait::stand_in::thread_index
#define blockIdx plait::stand_in::block_index
#define UNROLL
#define ASSUME_GLOBAL(pointer)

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
  return std::bit_cast<T>(all[(threadIdx.x ^ mask) % 32][0]);
}

inline int __dp4a(int a, int b, int sum) {
  unsigned total = sum;
  for (int shift = 0; shift < 32; shift += 8) {
    total += static_cast<std::int8_t>(a >> shift) * static_cast<std::int8_t>(b >> shift);
  }
  return static_cast<int>(total);
}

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

// built_ins.cuh has these in PTX.
inline float widen_half(unsigned short bits) { return to_float(plait::Half{bits}); }
inline unsigned short round_to_half(float x) {
  return static_cast<unsigned short>(plait::to_half(x));
}

// mma.m16n8k32 on signed bytes. Lane 4 * g + t holds word t of each half of the rows g and g + 8 of
// A, and of column g of B. It gets the columns 2 * t and 2 * t + 1 of those rows.
inline void multiply_bytes(const unsigned (&a)[4], const unsigned (&b)[2], int (&sums)[4]) {
  const auto* lanes = plait::stand_in::meet_warp({a[0], a[1], a[2], a[3], b[0], b[1]});
  const unsigned lane = threadIdx.x % 32;
  for (unsigned at = 0; at < 4; ++at) {
    const unsigned column = lane % 4 * 2 + at % 2;
    for (unsigned word = 0; word < 8; ++word) {
      sums[at] = __dp4a(lanes[lane / 4 * 4 + word % 4][at / 2 + word / 4 * 2],
                        lanes[4 * column + word % 4][4 + word / 4], sums[at]);
    }
  }
}
