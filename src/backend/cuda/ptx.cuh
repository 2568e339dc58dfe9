// The instructions that C++ has no words for. tests/backend/cuda/stand_in/ptx.h emulates each, so
// kernels have no `asm` of their own.
#pragma once

#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#define ASSUME_GLOBAL(pointer) __builtin_assume(__isGlobal(pointer))
#define CHECK_THREADS(threads)
#define RETURN_SHARED(type, count, at)      \
  __shared__ __align__(16) type all[count]; \
  return all[at]

constexpr unsigned kSubgroupSize = 32;

// cuda_fp16.h has these conversions too, and takes longer to compile than most kernels.
FN float widen_half(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
FN unsigned short round_to_half(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

// It is within two units in the last place, and exact for whole numbers. Subnormal results are 0.
FN float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Runs one mma.sync, which multiplies 16 rows and 8 columns of 32 signed bytes, all spread over the
// warp.
FN void multiply_bytes(const unsigned (&a)[4], const unsigned (&b)[2], int (&sums)[4]) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#elif __CUDA_ARCH__ >= 750
  UNROLL for (int part = 0; part < 4; ++part) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+r"(sums[part % 2 * 2]), "+r"(sums[part % 2 * 2 + 1])
        : "r"(a[part]), "r"(b[part / 2]));
  }
#else
  __trap();  // The driver reports no tensor cores.
#endif
}

// The rest is for native kernels.
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800

// The group's Dispatch::shared_bytes.
FN unsigned char* dynamic_shared() {
  extern __shared__ __align__(128) unsigned char all_dynamic[];
  return all_dynamic;
}

// These work on the two half floats of a word.
FN unsigned pack_halves(float low, float high) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
FN unsigned fma_halves(unsigned a, unsigned b, unsigned c) {
  asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  return c;
}
FN unsigned subtract_halves(unsigned a, unsigned b) {
  asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

// mma.m16n8k16: as multiply_bytes(), with two half floats in each word, and sums in floats.
FN void multiply_halves(const unsigned (&a)[4], const unsigned (&b)[2], float (&sums)[4]) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// mma.m16n8k8, with one float in each word, of which only the top 19 bits count.
FN void multiply_tf32(const unsigned (&a)[4], const unsigned (&b)[2], float (&sums)[4]) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
FN unsigned round_to_tf32(unsigned bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
  return bits;
}

// Copies a word to another register, here and now, which ptxas would not do for a plain copy. It
// must not be able to tell that `zero` is 0.
FN unsigned copy_now(unsigned word, unsigned zero) {
  asm volatile("xor.b32 %0, %0, %1;" : "+r"(word) : "r"(zero));
  return word;
}

FN unsigned shared_address(const void* at) { return unsigned(__cvta_generic_to_shared(at)); }

// ldmatrix.x4: lane 8 * m + r points to row r, of 16 bytes, of matrix m in shared memory. Lane
// 4 * g + t gets word t of row g of each matrix.
FN void load_matrices(unsigned (&words)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}
// Here it gets the 16 bits in column g of the rows 2 * t and 2 * t + 1.
FN void load_transposed_matrices(unsigned (&words)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

// cp.async: starts to copy 4, 8 or 16 aligned bytes from global to shared memory. If the source is
// not present, it is not read, and zeros arrive.
template <int kBytes = 16>
FN void copy_async(void* to, const void* from, bool is_present = true) {
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(is_present ? 16 : 0)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(to)),
                 "l"(from), "n"(kBytes), "r"(is_present ? kBytes : 0)
                 : "memory");
  }
}
// Closes a group of this thread's copies. It may be empty.
FN void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
// Waits for all but the thread's last `kPending` groups. Others see them only after a barrier.
template <int kPending>
FN void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

#endif
