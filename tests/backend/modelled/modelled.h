// The kernels for x86-64 instructions that few test machines have, compiled over a model of each
// intrinsic. The models need AVX2. They follow the pseudocode in Intel's manual.
#pragma once
#include "backend/cpu/kernels.h"

namespace plait::backend::cpu {

// Each is null without AVX2.
const Kernels* modelled_avx512_kernels();
const Kernels* modelled_avx_vnni_kernels();

// vpdpbusd, at any width: unsigned bytes times signed bytes, added in fours to 32-bit sums.
void model_dpbusd(int lanes, void* sums, const void* unsigned_bytes, const void* signed_bytes);

}  // namespace plait::backend::cpu
