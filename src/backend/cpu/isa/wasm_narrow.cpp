// A second integer matmul for relaxed SIMD, with 16-bit sums. On x86 without AVX-VNNI, the 32-bit
// dot product takes two multiplications, and the 16-bit one takes one.
#include "backend/cpu/isa/target.h"

#ifdef __wasm_relaxed_simd__
#define PLAIT_ISA wasm_narrow
namespace plait::backend::cpu::wasm_narrow {
inline constexpr bool kNarrowSums = true;
}
#include "backend/cpu/isa/wasm_relaxed.h"
// These two replace parts of the kernels, and so come before them.
#include "backend/cpu/isa/wasm_floats.h"
#include "backend/cpu/isa/wasm_tiles.h"
#include "backend/cpu/kernels/matmul.h"
#include "backend/cpu/kernels/peak.h"

plait::backend::cpu::Kernels plait::backend::cpu::with_narrow_sums(Kernels kernels) {
  kernels.quantize = wasm_narrow::quantize;
  kernels.matmul = wasm_narrow::matmul;
  kernels.multiply_at_peak = wasm_narrow::multiply_at_peak;
  return kernels;
}
#endif
