// The inner loop of calibration: it searches for a block's scales, with a row in each SIMD lane.
#pragma once
#include "backend/cpu/kernels/vectors.h"

namespace plait::backend::cpu::PLAIT_ISA {

class BlockRounder {
  static constexpr int kColumns = program::kBlockColumns;
  static constexpr int kRows = program::kPanelRows;
  static constexpr int kAtOnce = BlockRounding::kScalesAtOnce;

 public:
  PLAIT_INLINE BlockRounder(const BlockRounding& block, int row) : block_(block), row_(row) {
    // These are the values that would cancel all earlier errors, if they needed no rounding.
    Floats shifts[kColumns];
    for (int column = kColumns - 1; column >= 0; --column) {
      Floats shift = load(block.corrections + column * kRows + row);
      for (int later = kColumns - 1; later > column; --later) {
        shift = fma(shifts[later], splat(-block.feedback[column * kColumns + later]), shift);
      }
      shifts[column] = shift;
      ideal_[column] = load(block.weights + column * kRows + row) + shift;
      extreme_ = abs(ideal_[column]) > abs(extreme_) ? ideal_[column] : extreme_;
    }
  }

  PLAIT_INLINE void search() {
    Floats best_loss = splat(std::numeric_limits<float>::infinity());
    Floats best[1] = {};
    for (size_t first = 0; first < block_.reaches.size(); first += kAtOnce) {
      Floats scales[kAtOnce];
      Floats losses[kAtOnce] = {};
      for (int at = 0; at < kAtOnce; ++at)
        scales[at] = stored(extreme_ / block_.reaches[first + at]);
      round(scales, losses);
      for (int at = 0; at < kAtOnce; ++at) {
        best[0] = losses[at] < best_loss ? scales[at] : best[0];
        best_loss = min(losses[at], best_loss);
      }
    }
    Floats loss[1] = {};
    round(best, loss);
    store(block_.scales + row_, best[0]);
  }

 private:
  PLAIT_INLINE static Floats whole(Floats x) {
    return x + math::kRoundingShift - math::kRoundingShift;
  }

  PLAIT_INLINE Floats stored(Floats scale) const {
    if (block_.units == nullptr) {
      Half halves[kLanes];
      store(halves, scale);
      return load(halves);
    }
    const Floats unit = load(block_.units + row_);
    const Floats size = whole(min(max(abs(scale) / unit, splat(1)), splat(127))) * unit;
    return scale < 0 ? -size : size;
  }

  PLAIT_INLINE Floats nearest_level(Floats x) const {
    const float* levels = block_.levels.data();
    const auto count = static_cast<int>(block_.levels.size());
    if (count >= 16) return whole(min(max(x, splat(levels[0])), splat(levels[count - 1])));
    Floats level = splat(levels[0]);
    for (int up = 1; up < count; ++up) {
      level = x > (levels[up - 1] + levels[up]) / 2 ? splat(levels[up]) : level;
    }
    return level;
  }

  // A column waits for the one before it, so several scales are tried side by side. A single one is
  // the final choice, whose levels are stored.
  template <int count>
  PLAIT_INLINE void round(const Floats (&scales)[count], Floats (&losses)[count]) const {
    Floats inverses[count];
    for (int at = 0; at < count; ++at) inverses[at] = scales[at] != 0 ? 1 / scales[at] : Floats{};
    Floats errors[kColumns][count];
    for (int column = kColumns - 1; column >= 0; --column) {
      Floats targets[count];
      PLAIT_UNROLL
      for (int at = 0; at < count; ++at) targets[at] = ideal_[column];
      for (int later = kColumns - 1; later > column; --later) {
        const Floats share = splat(block_.feedback[column * kColumns + later]);
        PLAIT_UNROLL
        for (int at = 0; at < count; ++at) targets[at] = fma(errors[later][at], share, targets[at]);
      }
      PLAIT_UNROLL
      for (int at = 0; at < count; ++at) {
        const Floats level = nearest_level(targets[at] * inverses[at]);
        const Floats miss = targets[at] - level * scales[at];
        errors[column][at] = ideal_[column] - level * scales[at];
        losses[at] = fma(miss * miss, splat(block_.importance[column]), losses[at]);
        if constexpr (count == 1) store(block_.chosen + column * kRows + row_, level);
      }
    }
  }

  const BlockRounding& block_;
  int row_;
  Floats ideal_[kColumns];
  Floats extreme_{};  // The ideal value of the largest magnitude.
};

inline void round_block(const BlockRounding& block) {
  for (int row = 0; row < program::kPanelRows; row += kLanes) BlockRounder(block, row).search();
}

}  // namespace plait::backend::cpu::PLAIT_ISA
