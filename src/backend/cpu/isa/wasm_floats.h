// WebAssembly's matmul for weights that are floats.
#pragma once
#include "backend/cpu/kernels/small_matmul.h"
#include "backend/cpu/kernels/unpack.h"

namespace plait::backend::cpu::PLAIT_ISA {

template <class Element>
void gemv_floats(const Element* panel, const float* inputs, int columns, float* out) {
  constexpr int kVectors = kPanelRows / kLanes;
  Floats sums[kVectors] = {};
#pragma nounroll
  for (int column = 0; column < columns; ++column) {
    const Element* weights = opaque(panel + column * kPanelRows);
    PLAIT_UNROLL
    for (int at = 0; at < kVectors; ++at) {
      sums[at] = fma(splat(inputs[column]), load(weights + at * kLanes), sums[at]);
    }
  }
  PLAIT_UNROLL
  for (int at = 0; at < kVectors; ++at) store(out + at * kLanes, sums[at]);
}

// Converting half floats costs more than multiplying them, so it is done once for all tokens.
template <class Element>
void gemm_floats(const Element* panel, const PanelMatMul& job, float* out) {
  constexpr int kDepth = 128;
  alignas(kCacheLineBytes) float weights[kDepth * kPanelRows];
  for (int first = 0; first < job.columns; first += kDepth, panel += kDepth * kPanelRows) {
    const int depth = std::min(job.columns - first, int{kDepth});
    for (int at = 0; at < depth * kPanelRows; at += kLanes) store(weights + at, load(panel + at));
    small_matmul(job.tokens, {job.floats + first, job.columns, weights, depth, kPanelRows, out,
                              first > 0 ? out : nullptr, 1});
  }
}

// Being constrained, this overload is preferred to matmul.h's.
template <class Element>
requires true void matmul_floats(const PanelMatMul& job) {
  for (int index = 0; index < job.panels; ++index) {
    const auto* panel = reinterpret_cast<const Element*>(
        job.first_panel + index * job.format->panel_bytes(job.columns));
    float* out = job.sums + index * job.tokens * kPanelRows;
    job.tokens == 1 ? gemv_floats(panel, job.floats, job.columns, out)
                    : gemm_floats(panel, job, out);
  }
}

}  // namespace plait::backend::cpu::PLAIT_ISA
