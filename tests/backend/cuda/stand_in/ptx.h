// src/backend/cuda/ptx.cuh, emulated.
#pragma once
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "backend/cuda/stand_in/stand_in.h"
#include "backend/cuda/stand_in/threads.h"
#include "base/half.h"

#define UNROLL
#define NO_UNROLL
#define ASSUME_GLOBAL(pointer)
#define CHECK_THREADS(threads) \
  plait::stand_in::expect(plait::stand_in::block_size.x <= (threads), "a block is too large")
// A block finds the array full of NaNs.
#define RETURN_SHARED(type, count, at)                                          \
  alignas(16) static type all[count];                                           \
  static unsigned long long block = 0;                                          \
  if (block != plait::stand_in::blocks_run) std::memset(all, 0xFF, sizeof all); \
  block = plait::stand_in::blocks_run;                                          \
  plait::stand_in::expect((at) < (count), "an index is past a shared array");   \
  return all[at]

#ifdef HAS_FIXED_WARP_SIZE
constexpr unsigned kSubgroupSize = 32;
#else
static const unsigned& kSubgroupSize = plait::stand_in::warp_size;
#endif

namespace plait::stand_in {

inline bool is_aligned(const void* at, int bytes) {
  return reinterpret_cast<std::uintptr_t>(at) % bytes == 0;
}

// These are in tensor_cores.cpp. Each mma of half floats rounds once. A card's rounding is not
// documented, and differs.
void multiply(const unsigned* a, const unsigned* b, int* sums);
void multiply(const unsigned* a, const unsigned* b, float* sums);
void multiply_floats(const unsigned* a, const unsigned* b, float* sums);
void load_rows(unsigned* words, const void* row, bool is_transposed);

}  // namespace plait::stand_in

inline float widen_half(unsigned short bits) { return to_float(plait::Half{bits}); }
inline unsigned short round_to_half(float x) {
  return static_cast<unsigned short>(plait::to_half(x));
}

inline float fast_exp2(float x) { return x < -126.0f ? 0.0f : std::exp2(x); }

inline unsigned char* dynamic_shared() { return plait::stand_in::dynamic_shared_memory(); }

inline unsigned pack_halves(float low, float high) {
  return round_to_half(low) | unsigned{round_to_half(high)} << 16;
}
// It rounds twice, which changes the last bit in rare cases.
inline unsigned fma_halves(unsigned a, unsigned b, unsigned c) {
  return pack_halves(std::fma(widen_half(a), widen_half(b), widen_half(c)),
                     std::fma(widen_half(a >> 16), widen_half(b >> 16), widen_half(c >> 16)));
}
inline unsigned subtract_halves(unsigned a, unsigned b) { return fma_halves(b, 0xBC00BC00, a); }

inline void multiply_bytes(const unsigned (&a)[4], const unsigned (&b)[2], int (&sums)[4]) {
  plait::stand_in::multiply(a, b, sums);
}
inline void multiply_halves(const unsigned (&a)[4], const unsigned (&b)[2], float (&sums)[4]) {
  plait::stand_in::multiply(a, b, sums);
}

inline void multiply_tf32(const unsigned (&a)[4], const unsigned (&b)[2], float (&sums)[4]) {
  plait::stand_in::multiply_floats(a, b, sums);
}
inline unsigned round_to_tf32(unsigned bits) {
  return std::isfinite(std::bit_cast<float>(bits)) ? (bits + 0x1000) & ~0x1FFFU : bits;
}

inline unsigned copy_now(unsigned word, unsigned zero) { return word ^ zero; }

inline void load_matrices(unsigned (&words)[4], const void* row) {
  plait::stand_in::load_rows(words, row, false);
}
inline void load_transposed_matrices(unsigned (&words)[4], const void* row) {
  plait::stand_in::load_rows(words, row, true);
}

template <int kBytes = 16>
void copy_async(void* to, const void* from, bool is_present = true) {
  using namespace plait::stand_in;
  expect(is_aligned(to, kBytes) && is_aligned(from, kBytes), "a copy is misaligned");
  start_copy(to, is_present ? from : nullptr, kBytes);
}
inline void commit_copies() { plait::stand_in::close_copy_group(); }
template <int kPending>
void wait_for_copies() {
  plait::stand_in::finish_copies(kPending);
}
