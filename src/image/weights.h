// The fixed-point weights of an antialiased resampling filter along one axis.
#pragma once
#include <cstdint>
#include <vector>

#include "image/processor.h"

namespace plait::image {

// Both libraries round the same weights to fixed point, and each pass to bytes. torchvision, which
// transformers uses, has weights of 16 bits, and Pillow has 22 fractional bits.
enum class Rounding { kTorchvision, kPillow };

// Scales `length` source pixels from `start` to `scaled` pixels, and keeps `count` from `first`.
struct Axis {
  int start = 0;  // The window may reach past the source's edges, where it sees padding.
  int length = 0;
  int scaled = 0;
  int first = 0;
  int count = 0;

  static Axis whole(int length, int scaled) { return {0, length, scaled, 0, scaled}; }
  bool operator==(const Axis&) const = default;
};

// The most source pixels that one output reads, of a source that has `pixels`.
int max_taps(const Axis& axis, int pixels, Filter filter);

struct Weights {
  // An output reads `count` inputs from `first`. Both ends of that range ascend with the outputs.
  struct Output {
    int first = 0;
    int count = 0;
    std::int32_t padding = 0;  // The sum of its weights that fall outside the source.
  };

  int begin = 0;   // The source pixel that is input 0.
  int inputs = 0;  // At least one.
  int taps = 0;
  int precision = 0;  // Fractional bits.
  std::vector<Output> outputs;
  std::vector<std::int32_t> values;  // `taps` for each output.
};

// If the source is stored flipped, the weights read it that way, and the outputs are flipped too.
Weights make_weights(const Axis& axis, int pixels, bool is_flipped, Filter filter,
                     Rounding rounding);

}  // namespace plait::image
