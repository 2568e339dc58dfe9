// From float weights to the formats that kernels read.
#pragma once
#include <cstddef>
#include <span>

#include "program/weight.h"

namespace plait::program {

enum class Quantization { f32, f16, q8, q4 };

WeightFormat choose_format(Quantization quantization, const Weight& weight);

// Packs up to kPanelRows rows of `columns` floats into a panel that holds zeros. `format` is one
// that choose_format gives.
void quantize_panel(const WeightFormat& format, std::span<const float> rows, int columns,
                    std::span<std::byte> panel);

}  // namespace plait::program
