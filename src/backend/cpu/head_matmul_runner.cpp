#include "backend/cpu/head_matmul_runner.h"

#include <algorithm>

#include "backend/cpu/tiling.h"

namespace plait::backend::cpu {

// Floats take more room than their quantized form.
std::int64_t HeadMatMulRunner::scratch_bytes(const program::Program& program, int threads) {
  int columns = 0;
  for (const program::Stage* stage : {&program.body, &program.output_stage}) {
    for (const program::Op& op : stage->ops) {
      const auto* matmul = std::get_if<program::HeadMatMul>(&op);
      if (matmul != nullptr) columns = std::max(columns, program[matmul->heads[0]].columns);
    }
  }
  return std::int64_t{sizeof(float)} * round_up(columns, program::kBlockColumns) * kChunkTokens *
         threads;
}

HeadMatMulRunner::HeadMatMulRunner(const HostExecutor& step, const Kernels& kernels,
                                   ThreadPool& pool)
    : step_(step),
      kernels_(kernels),
      pool_(pool),
      thread_bytes_(scratch_bytes(step.program(), 1)),
      inputs_(thread_bytes_ * pool.threads(), "the inputs of heads") {}

void HeadMatMulRunner::run_head(const program::HeadMatMul& op, int head, Range rows, Range panels,
                                std::byte* scratch) const {
  const program::Weight& weight = step_.program()[op.heads[head]];
  const Rows in = step_.value(op.in);
  const Rows out = step_.value(op.out);
  PanelMatMul job{.format = &weight.format,
                  .columns = round_up(weight.columns, program::kBlockColumns),
                  .tokens = rows.end - rows.first};
  auto* blocks = reinterpret_cast<ActivationBlock*>(scratch);
  auto* floats = reinterpret_cast<float*>(scratch);
  for (int token = 0; token < job.tokens; ++token) {
    const auto values = in[rows.first + token].subspan(head * job.columns, job.columns);
    if (weight.format.is_float()) {
      std::ranges::copy(values, floats + token * job.columns);
    } else {
      kernels_.quantize(ActivationForm(weight.format), values, blocks + token, job.tokens);
    }
  }

  alignas(64) float sums[kPanelTokens * program::kPanelRows];
  job.blocks = blocks;
  job.floats = floats;
  job.sums = sums;
  const int together = std::min(kPanelTokens / job.tokens, kMaxPanels);
  for (int first = panels.first; first < panels.end; first += together) {
    job.first_panel = step_.weights().panel(op.heads[head], first);
    job.panels = std::min(together, panels.end - first);
    kernels_.matmul(job);
    kernels_.finish(
        {.panels = job.panels,
         .tokens = job.tokens,
         .sums = sums,
         .out = &out[rows.first][(head * weight.panels() + first) * program::kPanelRows],
         .stride = out.stride});
  }
}

void HeadMatMulRunner::run(const program::HeadMatMul& op) {
  const auto heads = static_cast<int>(op.heads.size());
  const int panels = step_.program()[op.heads[0]].panels();
  const int chunks = ceil_div(step_.rows(), kChunkTokens);
  const int parts = std::min(panels, ceil_div(pool_.threads(), heads * chunks));
  pool_.for_each(heads * chunks * parts, [&](int item, int thread) {
    run_head(op, item / parts / chunks, part_of(step_.rows(), item / parts % chunks, chunks),
             part_of(panels, item % parts, parts), inputs_.data() + thread * thread_bytes_);
  });
}

}  // namespace plait::backend::cpu
