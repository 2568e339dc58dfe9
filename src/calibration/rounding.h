// Quantizes a panel with error feedback: what one weight loses to rounding, later ones make up for.
#pragma once
#include <span>

#include "calibration/hessian.h"

namespace plait::calibration {

// `weights` is a panel at f32, of finite values. `format` is a program::integer_format(), and `out`
// holds zeros. Each block tries `scales` scales, which is a multiple of 4.
void round_panel(const program::WeightFormat& format, std::span<const float> weights,
                 std::span<const Feedback> spans, int scales, const Workers& workers,
                 std::byte* out);

}  // namespace plait::calibration
