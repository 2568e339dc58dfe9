// The kernels for WebAssembly. A module with relaxed SIMD does not load where that is missing, so a
// module has only one set, which the compiler's flags choose.
#include "backend/cpu/isa/target.h"

#ifdef __wasm_simd128__
#define PLAIT_ISA wasm
#ifdef __wasm_relaxed_simd__
namespace plait::backend::cpu::wasm {
inline constexpr bool kNarrowSums = false;
}
#include "backend/cpu/isa/wasm_relaxed.h"
#else
#include "backend/cpu/isa/wasm_simd128.h"
#endif
// These two replace parts of the kernels, and so come before them.
#include "backend/cpu/isa/wasm_floats.h"
#include "backend/cpu/isa/wasm_tiles.h"
#include "backend/cpu/kernels/all.h"

// This replaces the C library's, which is slow. Scalar code then rounds as the kernels do, fused or
// not, so they still give the reference's bits, and the self-check stays exact.
extern "C" float fmaf(float a, float b, float c) {
  namespace wasm = plait::backend::cpu::wasm;
  return wasm::fma(wasm::splat(a), wasm::splat(b), wasm::splat(c))[0];
}
#endif

namespace plait::backend::cpu {

#ifdef __wasm_relaxed_simd__
namespace {

bool fuses_multiply_add() {
  const volatile float x = 1 + 0x1p-12F;  // Rounding its square loses 2^-24.
  return wasm::fma(wasm::splat(x), wasm::splat(x), wasm::splat(-1))[0] != 0x1p-11F;
}

// Operands past 7 bits show whether the dot product goes through x86's saturating 16-bit one. Only
// the speed depends on the answer.
bool dot_saturates() {
  const volatile int all_ones = -1;
  return wasm::dot(wasm_i8x16_splat(127), wasm::Ints{} + all_ones, wasm::Ints{})[0] ==
         2 * INT16_MAX;
}

const Kernels* relaxed_kernels(bool is_fused) {
  static const Kernels best = dot_saturates() ? with_narrow_sums(wasm::kKernels) : wasm::kKernels;
  return is_fused == fuses_multiply_add() ? &best : nullptr;
}

}  // namespace

const Kernels* wasm_relaxed_fma_kernels() { return relaxed_kernels(true); }
const Kernels* wasm_relaxed_kernels() { return relaxed_kernels(false); }
#else
const Kernels* wasm_relaxed_fma_kernels() { return nullptr; }
const Kernels* wasm_relaxed_kernels() { return nullptr; }
#endif

const Kernels* wasm_simd128_kernels() {
#if defined(__wasm_simd128__) && !defined(__wasm_relaxed_simd__)
  return &wasm::kKernels;
#else
  return nullptr;
#endif
}

}  // namespace plait::backend::cpu
