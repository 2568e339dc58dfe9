#include "models/blocks/convolution.h"

#include <optional>

namespace plait::models {

ValueId Convolution::operator()(Builder& b, ValueId x, const std::string& module, int first,
                                int total) const {
  const program::Tensor filters{.name = module + ".weight",
                                .first_row = first * taps,
                                .total_rows = total * taps,
                                .filter_taps = taps};
  const program::Tensor biases{.name = module + ".bias", .first_row = first, .total_rows = total};
  return b.convolve(x, filters, bias ? std::optional(biases) : std::nullopt, is_main_mixer);
}

Block gated_convolution(int taps, bool bias) {
  return [=](Builder& b, ValueId x, const Layer& layer) {
    const int width = b.width(x);
    const auto parts = stacked_linear(b, x, {width, width, width}, layer / "conv.in_proj", bias);
    const Convolution convolution{.taps = taps, .bias = bias, .is_main_mixer = true};
    const ValueId mixed = convolution(b, b.multiply(parts[0], parts[2]), layer / "conv.conv");
    return linear(b, b.multiply(parts[1], mixed), width, layer / "conv.out_proj", bias);
  };
}

}  // namespace plait::models
