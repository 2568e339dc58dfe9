#include "image/weights.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/math.h"

namespace plait::image {
namespace {

constexpr int kMaxPrecision = 22;

double sinc(double x) {
  x *= std::numbers::pi;
  return x == 0 ? 1 : math::sine_cosine(x).sine / x;
}

double filter_at(Filter filter, double x) {
  x = std::abs(x);
  if (filter == Filter::kBilinear) return x < 1 ? 1 - x : 0;
  if (filter == Filter::kLanczos) return x < 3 ? sinc(x) * sinc(x / 3) : 0;
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;  // Catmull-Rom.
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

bool has_one_tap(const Axis& axis, Filter filter) {
  return filter == Filter::kNearest || axis.length == axis.scaled;
}

double scale_of(const Axis& axis) { return static_cast<double>(axis.length) / axis.scaled; }

double support_of(const Axis& axis, Filter filter) {
  const int radius = filter == Filter::kBilinear ? 1 : filter == Filter::kBicubic ? 2 : 3;
  return radius * std::max(scale_of(axis), 1.0);
}

// Sets the weights of one output, which sum to 1. Returns the pixel of the window that the first is
// for.
int exact_weights(const Axis& axis, Filter filter, int output, std::vector<double>& weights) {
  if (has_one_tap(axis, filter)) {
    weights.assign(1, 1.0);
    if (axis.length == axis.scaled) return output;
    // In floats, since that decides a tie as torchvision does.
    const float scale = static_cast<float>(axis.length) / static_cast<float>(axis.scaled);
    return std::min(static_cast<int>(static_cast<float>((output + 0.5) * scale)), axis.length - 1);
  }
  const double center = scale_of(axis) * (output + 0.5);
  const double support = support_of(axis, filter);
  const double step = 1 / std::max(scale_of(axis), 1.0);
  const int first = std::max(static_cast<int>(std::floor(center - support + 0.5)), 0);
  const int end = std::min(static_cast<int>(std::floor(center + support + 0.5)), axis.length);
  weights.clear();
  double total = 0;
  for (int pixel = first; pixel < end; ++pixel) {
    total += weights.emplace_back(filter_at(filter, (pixel - center + 0.5) * step));
  }
  for (double& weight : weights) weight /= total;
  return first;
}

std::int32_t to_fixed_point(double weight, int precision) {
  return static_cast<std::int32_t>(std::lround(std::ldexp(weight, precision)));
}

// The most bits at which the largest weight of any output, kept or not, fits an int16.
int torchvision_precision(const Axis& axis, Filter filter) {
  // An enlargement's largest is at the border, and from 1 to 2. It may have millions of outputs.
  if (axis.scaled >= axis.length) return 14;
  std::vector<double> weights;
  double largest = 0;
  for (int output = 0; output < axis.scaled; ++output) {
    exact_weights(axis, filter, output, weights);
    largest = std::max(largest, std::ranges::max(weights));
  }
  int precision = 0;
  while (precision < kMaxPrecision && to_fixed_point(largest, precision + 1) <= INT16_MAX) {
    ++precision;
  }
  return precision;
}

}  // namespace

int max_taps(const Axis& axis, int pixels, Filter filter) {
  if (has_one_tap(axis, filter)) return 1;
  return std::min(2 * static_cast<int>(std::ceil(support_of(axis, filter))) + 1, pixels);
}

Weights make_weights(const Axis& axis, int pixels, bool is_flipped, Filter filter,
                     Rounding rounding) {
  Weights weights;
  weights.taps = max_taps(axis, pixels, filter);
  weights.precision =
      rounding == Rounding::kPillow ? kMaxPrecision : torchvision_precision(axis, filter);
  weights.outputs.resize(axis.count);
  weights.values.resize(static_cast<size_t>(axis.count) * weights.taps);

  std::vector<double> exact;
  for (int index = 0; index < axis.count; ++index) {
    const size_t place = is_flipped ? axis.count - 1 - index : index;
    Weights::Output& output = weights.outputs[place];
    std::int32_t* values = &weights.values[place * weights.taps];
    int pixel = axis.start + exact_weights(axis, filter, axis.first + index, exact);
    output.first = std::clamp(pixel, 0, pixels);
    for (const double weight : exact) {
      const std::int32_t value = to_fixed_point(weight, weights.precision);
      if (pixel >= 0 && pixel < pixels) {
        values[output.count++] = value;
      } else {
        output.padding += value;
      }
      ++pixel;
    }
    if (is_flipped) {
      output.first = pixels - output.first - output.count;
      std::reverse(values, values + output.count);
    }
  }

  const Weights::Output& last = weights.outputs.back();
  weights.begin = std::min(weights.outputs.front().first, pixels - 1);
  weights.inputs = std::max(last.first + last.count - weights.begin, 1);
  for (Weights::Output& output : weights.outputs) output.first -= weights.begin;
  return weights;
}

}  // namespace plait::image
