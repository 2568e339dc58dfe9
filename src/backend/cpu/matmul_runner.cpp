#include "backend/cpu/matmul_runner.h"

#include <algorithm>
#include <chrono>

#include "backend/cpu/tiling.h"

namespace plait::backend::cpu {
namespace {
using program::kBlockColumns;
using program::kPanelRows;
using program::MatMul;
using program::Program;
using program::WeightFormat;

// Lists the forms in which the op's input has to be quantized.
void list_forms(const Program& program, const MatMul& op, std::vector<ActivationForm>& forms) {
  forms.clear();
  const auto add = [&](const program::Projection& by) {
    const WeightFormat& format = program[by.weight].format;
    if (format.is_float()) return;
    const ActivationForm form(format);
    if (std::ranges::find(forms, form) == forms.end()) forms.push_back(form);
  };
  for (const MatMul::Part& part : op.parts) {
    add(part.main);
    if (part.factor) add(*part.factor);
  }
}

// Returns the body's MatMul that reads the most bytes, if it has any.
const MatMul* heaviest_matmul(const Program& program) {
  const MatMul* heaviest = nullptr;
  std::int64_t max_bytes = 0;
  for (const program::Op& op : program.body.ops) {
    const auto* matmul = std::get_if<MatMul>(&op);
    if (matmul == nullptr) continue;
    std::int64_t bytes = 0;
    for (const MatMul::Part& part : matmul->parts) bytes += program[part.main.weight].bytes();
    if (bytes > max_bytes) heaviest = matmul;
    max_bytes = std::max(bytes, max_bytes);
  }
  return heaviest;
}

}  // namespace

std::int64_t MatMulRunner::scratch_bytes(const Program& program, const Capacity& capacity) {
  std::int64_t max_blocks = 0;
  std::vector<ActivationForm> forms;
  for (const auto& [stage, rows] : {std::pair{&program.body, capacity.step_tokens},
                                    std::pair{&program.output_stage, capacity.picked_rows}}) {
    for (const program::Op& op : stage->ops) {
      const auto* matmul = std::get_if<MatMul>(&op);
      if (matmul == nullptr) continue;
      list_forms(program, *matmul, forms);
      const std::int64_t blocks = program[matmul->in].stride() / kBlockColumns;
      max_blocks = std::max(max_blocks, blocks * rows * std::ssize(forms));
    }
  }
  return max_blocks * std::int64_t{sizeof(ActivationBlock)};
}

MatMulRunner::MatMulRunner(const HostExecutor& step, const Capacity& capacity,
                           const Kernels& kernels, ThreadPool& pool)
    : step_(step),
      kernels_(kernels),
      pool_(pool),
      shares_(pool.threads()),
      timed_op_(heaviest_matmul(step.program())),
      blocks_(scratch_bytes(step.program(), capacity), "quantized activations"),
      low_rank_(step, capacity, kernels, pool) {}

int MatMulRunner::chunks() const { return ceil_div(step_.rows(), kChunkTokens); }

MatMulRunner::Chunk MatMulRunner::chunk(int index) const {
  const int size = ceil_div(step_.rows(), chunks());
  return {index * size, std::min(size, step_.rows() - index * size)};
}

ActivationBlock* MatMulRunner::blocks_of(int form, Chunk chunk, const Rows& in) const {
  const std::int64_t rows_before = std::int64_t{form} * step_.rows() + chunk.first_row;
  return blocks_.data<ActivationBlock>() + rows_before * (in.stride / kBlockColumns);
}

int MatMulRunner::form_of(const WeightFormat& format) const {
  return static_cast<int>(std::ranges::find(forms_, ActivationForm(format)) - forms_.begin());
}

void MatMulRunner::quantize_input(const MatMul& op) {
  list_forms(step_.program(), op, forms_);
  const Rows in = step_.value(op.in);
  // Threads take different columns, because a block's tokens share cache lines.
  // A token's run of columns is as long as that allows, since the hardware prefetches only runs.
  constexpr int kMinBlocksPerItem = 128;
  const int blocks = in.stride / kBlockColumns;
  const int per_item = std::min(blocks, std::max(ceil_div(kMinBlocksPerItem, chunk(0).tokens),
                                                 blocks * chunks() / (4 * pool_.threads())));
  const int items = ceil_div(blocks, per_item);
  for (int form = 0; form < std::ssize(forms_); ++form) {
    pool_.for_each(chunks() * items, [&](int item, int /*thread*/) {
      const Chunk part = chunk(item / items);
      const int first = item % items * per_item;
      const size_t columns = std::min(per_item, blocks - first) * kBlockColumns;
      ActivationBlock* out = blocks_of(form, part, in) + first * part.tokens;
      for (int token = 0; token < part.tokens; ++token) {
        const float* row = in[part.first_row + token].data() + first * kBlockColumns;
        kernels_.quantize(forms_[form], {row, columns}, out + token, part.tokens);
      }
    });
  }
}

void MatMulRunner::multiply(const program::Projection& by, Range panels, Chunk chunk,
                            const Rows& in, float* sums) const {
  const WeightFormat& format = step_.program()[by.weight].format;
  const Range rows{chunk.first_row, chunk.first_row + chunk.tokens};
  low_rank_.prefetch(by, panels, rows);
  kernels_.matmul({.format = &format,
                   .first_panel = step_.weights().panel(by.weight, panels.first),
                   .panels = panels.end - panels.first,
                   .columns = in.stride,
                   .tokens = chunk.tokens,
                   .blocks = format.is_float() ? nullptr : blocks_of(form_of(format), chunk, in),
                   .floats = in[chunk.first_row].data(),
                   .sums = sums,
                   .side_by_side = pattern_.side_by_side()});
  low_rank_.expand(by, panels, rows, sums);
}

void MatMulRunner::run_panels(const MatMul::Part& part, Range panels, Chunk chunk,
                              const Rows& in) const {
  const int column = panels.first * kPanelRows;
  const auto bias_of = [&](const program::Projection& by) {
    return by.bias ? step_.weights().vector(*by.bias) + column : nullptr;
  };
  alignas(64) float sums[kPanelTokens * kPanelRows];
  alignas(64) float factor_sums[kPanelTokens * kPanelRows];
  const Rows out = step_.value(part.out);
  PanelEpilogue epilogue{.panels = panels.end - panels.first,
                         .tokens = chunk.tokens,
                         .sums = sums,
                         .bias = bias_of(part.main),
                         .activation = part.activation,
                         .out = out[chunk.first_row].data() + column,
                         .stride = out.stride};
  multiply(part.main, panels, chunk, in, sums);
  if (part.factor) {
    multiply(*part.factor, panels, chunk, in, factor_sums);
    epilogue.factor_sums = factor_sums;
    epilogue.factor_bias = bias_of(*part.factor);
  }
  if (part.residual)
    epilogue.residual = step_.value(*part.residual)[chunk.first_row].data() + column;
  kernels_.finish(epilogue);
}

void MatMulRunner::run_parts(const MatMul& op) {
  const Rows in = step_.value(op.in);
  const auto panels_of = [&](const MatMul::Part& part) {
    return step_.program()[part.main.weight].panels();
  };
  int panels = 0;
  for (const MatMul::Part& part : op.parts) panels += panels_of(part);

  const MatMulItems items(panels, step_.rows(), pool_.threads(), pattern_.side_by_side());
  shares_.for_each(pool_, items.count(), [&](int item) {
    const Chunk tokens = chunk(items.chunk_of(item));
    auto [first, end] = items.panels_of(item);
    for (const MatMul::Part& part : op.parts) {
      const int count = panels_of(part);
      const int stop = std::min(end, count);
      for (int panel = std::max(first, 0); panel < stop; panel += items.together) {
        run_panels(part, {panel, std::min(panel + items.together, stop)}, tokens, in);
      }
      first -= count;
      end -= count;
    }
  });
}

void MatMulRunner::run(const MatMul& op) {
  quantize_input(op);
  low_rank_.shrink(op);
  if (&op != timed_op_ || step_.rows() > ReadPattern::kMaxRows) return run_parts(op);
  const auto start = std::chrono::steady_clock::now();
  pattern_.start();
  run_parts(op);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  pattern_.finish(step_.rows(), taken.count());
}

}  // namespace plait::backend::cpu
