// The one source of every CPU kernel. A file in isa/ defines PLAIT_ISA and a few vector
// operations, then includes this.
#pragma once
#include "backend/cpu/kernels/attention.h"
#include "backend/cpu/kernels/low_rank.h"
#include "backend/cpu/kernels/matmul.h"
#include "backend/cpu/kernels/peak.h"
#include "backend/cpu/kernels/recurrence.h"
#include "backend/cpu/kernels/rounding.h"
#include "backend/cpu/kernels/rows.h"

namespace plait::backend::cpu::PLAIT_ISA {

inline constexpr Kernels kKernels = {
    .normalize = normalize,
    .activate = activate_row,
    .combine = combine,
    .scale = scale_row,
    .quantize = quantize,
    .matmul = matmul,
    .finish = finish,
    .shrink = shrink_low_rank,
    .expand = expand_low_rank,
    .convolve = convolve,
    .linear_attention = linear_attention,
    .rotate = rotate,
    .quantize_query = quantize_query,
    .store = store_in_page,
    .attend = attend,
    .merge = merge_state,
    .round_block = round_block,
    .multiply_at_peak = multiply_at_peak,
};

}  // namespace plait::backend::cpu::PLAIT_ISA
