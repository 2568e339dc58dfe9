// src/backend/cuda/ptx.cuh, emulated.
#pragma once
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "backend/cuda/stand_in/fragment_layouts.h"
#include "backend/cuda/stand_in/stand_in.h"
#include "backend/cuda/stand_in/threads.h"
#include "base/half.h"

#define UNROLL
#define ASSUME_GLOBAL(pointer)
#define CHECK_THREADS(threads)                                                                 \
  plait::stand_in::expect(plait::stand_in::block_size.x == (threads), "a block has the wrong " \
                                                                      "size")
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

inline int own_lane() {
  expect(warp_size == 32, "tensor cores need warps of 32");
  return static_cast<int>(thread_index.x % 32);
}

inline bool is_aligned(const void* at, int bytes) {
  return reinterpret_cast<std::uintptr_t>(at) % bytes == 0;
}

// Each lane offers the elements of its A and then those of its B.
template <int kPerWord, class Element, class Total, class Sum>
void multiply_offers(const Offer& mine, Sum (&sums)[4]) {
  const Offer* lanes = meet_warp(mine);
  const auto element = [&](Holder holder, int first) {
    return Total(reinterpret_cast<const Element*>(lanes[holder.lane].data())[first + holder.index]);
  };
  for (int at = 0; at < 4; ++at) {
    const Holder sum{own_lane(), at};
    Total total = sums[at];
    for (int depth = 0; depth < 8 * kPerWord; ++depth) {
      total += element(holder_of_left(kPerWord, row_of_sum(sum), depth), 0) *
               element(holder_of_right(kPerWord, column_of_sum(sum), depth), 4 * kPerWord);
    }
    sums[at] = static_cast<Sum>(total);
  }
}

// A lane reads its row as it arrives, so a missing barrier within a warp shows too.
inline void load_rows(unsigned (&words)[4], const void* row, bool is_transposed) {
  expect(is_aligned(row, 16), "a matrix's row is misaligned");
  Offer mine{};
  std::memcpy(mine.data(), row, 16);
  const Offer* lanes = meet_warp(mine);
  for (int at = 0; at < 8; ++at) {
    const Holder from = source_of_loaded(is_transposed, {own_lane(), at});
    reinterpret_cast<std::uint16_t*>(words)[at] =
        reinterpret_cast<const std::uint16_t*>(lanes[from.lane].data())[from.index];
  }
}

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
  plait::stand_in::multiply_offers<4, std::int8_t, std::int64_t>(
      {a[0], a[1], a[2], a[3], b[0], b[1]}, sums);
}

// Each instruction rounds once. A card's rounding is not documented, and differs.
inline void multiply_halves(const unsigned (&a)[4], const unsigned (&b)[2], float (&sums)[4]) {
  plait::stand_in::Offer mine;
  for (int at = 0; at < 12; ++at) {
    const unsigned word = at < 8 ? a[at / 2] : b[at / 2 - 4];
    mine[at] = std::bit_cast<unsigned>(widen_half(word >> at % 2 * 16));
  }
  plait::stand_in::multiply_offers<2, float, double>(mine, sums);
}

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
