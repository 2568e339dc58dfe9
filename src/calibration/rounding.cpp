#include "calibration/rounding.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "program/panel.h"
#include "program/quantize.h"

namespace plait::calibration {
namespace {

using program::kPanelRows;
using program::WeightFormat;
using Matrix = std::array<float, kTile>;

// The largest weight is taken to within about a step of either end of the levels.
std::vector<float> reaches_for(std::span<const float> levels, int count) {
  const float step = (levels.back() - levels.front()) / static_cast<float>(levels.size() - 1);
  constexpr float kNearest = -1.1F;
  constexpr float kRange = 2;
  const int each = count / 2;
  std::vector<float> reaches;
  for (int at = 0; at < each; ++at) {
    const float past =
        step * (kNearest + kRange * (static_cast<float>(at) + 0.5F) / static_cast<float>(each));
    reaches.insert(reaches.end(), {levels.front() - past, levels.back() + past});
  }
  return reaches;
}

class PanelRounder {
 public:
  PanelRounder(const WeightFormat& format, std::span<const float> weights, int scales,
               const Workers& workers, std::byte* out)
      : format_(format),
        weights_(weights),
        workers_(workers),
        out_(out),
        levels_(program::levels_of(format)),
        reaches_(reaches_for(levels_, scales)),
        unbias_(1 + 1.6F / static_cast<float>(levels_.size() * levels_.size())) {
    for (size_t quant = 0; quant < levels_.size(); ++quant) {
      quant_of_[static_cast<int>(levels_[quant] - levels_[0])] = static_cast<std::uint8_t>(quant);
    }
    if (format.has_sub_scales) choose_units();
  }

  void round(const Feedback& span) {
    const Matrix nothing{};
    std::vector<float> errors(span.order.size() * kPanelRows);
    for (int block = span.blocks() - 1; block >= 0; --block) {
      const int* columns = &span.order[block * kBlock];
      Matrix weights;
      for (int at = 0; at < kBlock; ++at) {
        std::copy_n(&weights_[columns[at] * kPanelRows], kPanelRows, &weights[at * kPanelRows]);
      }
      const float* shares = span.shares.empty() ? nothing.data() : span.shares_of(block);
      Matrix corrections{};
      float* own_errors = &errors[size_t{kTile} * block];
      if (const int later = (span.blocks() - 1 - block) * kBlock;
          later > 0 && !span.shares.empty()) {
        workers_.multiply(shares + kTile, own_errors + kTile, later, corrections.data());
      }
      Matrix aims;
      for (int at = 0; at < kTile; ++at) aims[at] = weights[at] * unbias_;
      Matrix chosen;
      std::array<float, kPanelRows> scales{};
      workers_.kernels.round_block({aims.data(), corrections.data(), shares,
                                    &span.importance[block * kBlock], units_of(columns[0]), levels_,
                                    reaches_, scales.data(), chosen.data()});
      for (int at = 0; at < kTile; at += kPanelRows) {
        for (int row = 0; row < kPanelRows; ++row) {
          own_errors[at + row] = weights[at + row] - chosen[at + row] * scales[row];
        }
      }
      write(columns, scales, chosen);
    }
  }

 private:
  // The super-blocks' scales are fixed first, with room for weights that feedback enlarges.
  void choose_units() {
    constexpr float kHeadroom = 1.25F;
    const size_t floats = size_t{kPanelRows} * format_.super_block;
    for (size_t first = 0; first < weights_.size(); first += floats) {
      std::array<float, kPanelRows> largest{};
      for (size_t at = first; at < first + floats; at += kPanelRows) {
        for (int row = 0; row < kPanelRows; ++row) {
          largest[row] = std::max(largest[row], std::abs(weights_[at + row]));
        }
      }
      for (int row = 0; row < kPanelRows; ++row) {
        units_.push_back(program::super_block_scale(kHeadroom * largest[row] / levels_.back()));
        program::write_super_block_scale(format_, out_, row, static_cast<int>(first / floats),
                                         units_.back());
      }
    }
  }

  const float* units_of(int column) const {
    return units_.empty() ? nullptr : &units_[column / format_.super_block * kPanelRows];
  }

  void write(const int* columns, std::span<const float> scales, const Matrix& chosen) const {
    const int block = columns[0] / kBlock;
    const float* units = units_of(columns[0]);
    for (int row = 0; row < kPanelRows; ++row) {
      program::BlockQuants quants;
      for (int at = 0; at < kBlock; ++at) {
        quants[columns[at] % kBlock] =
            quant_of_[static_cast<int>(chosen[at * kPanelRows + row] - levels_[0])];
      }
      program::write_quants(format_, out_, row, block, quants);
      if (units == nullptr) {
        program::write_super_block_scale(format_, out_, row, block, scales[row]);
      } else {
        const program::SubScales by{units[row] > 0 ? static_cast<int>(scales[row] / units[row])
                                                   : 0};
        program::write_sub_scales(format_, out_, row, block, {&by, 1});
      }
    }
  }

  const WeightFormat& format_;
  std::span<const float> weights_;
  const Workers& workers_;
  std::byte* out_;
  std::vector<float> levels_;
  std::vector<float> reaches_;
  // The least squared error comes with weights that are too small, by their relative squared error.
  // Unlike noise, that adds up over rows and layers, so the search aims as much too high.
  float unbias_;
  std::array<std::uint8_t, 256> quant_of_{};  // By a level's distance from the lowest.
  std::vector<float> units_;                  // [super-block][row].
};

}  // namespace

void round_panel(const WeightFormat& format, std::span<const float> weights,
                 std::span<const Feedback> spans, int scales, const Workers& workers,
                 std::byte* out) {
  PanelRounder rounder(format, weights, scales, workers, out);
  for (const Feedback& span : spans) rounder.round(span);
}

}  // namespace plait::calibration
