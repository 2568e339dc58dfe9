#include "backend/gpu/low_rank_ops.h"

#include <algorithm>
#include <limits>

#include "program/low_rank.h"

namespace plait::backend::gpu {
namespace {
using program::LowRankUpdate;

static_assert(program::kMaxLoraRank < 1 << kListedRankBits);
static_assert(kListedUnitWords * kWordBytes == kBindingAlignment);

// The updates of one matrix, and where their results lie in the scratch buffers.
struct UpdatedMatrix {
  std::span<const LowRankUpdate> updates;
  std::optional<program::WeightId> bias;
  int out_stride;
  int shrunk_stride = 4;
  Range shrunk;
  Range out;
};

class LowRankLayout {
 public:
  LowRankLayout(const program::Program& program, int rows) : program_(program), rows_(rows) {}

  void add(const program::MatMul& op) {
    for (const program::MatMul::Part& part : op.parts) {
      if (!has_updates(part)) continue;
      const int stride = program_[part.out].stride();
      add({part.main.updates, part.main.bias, stride}, stride);
      if (part.factor) add({part.factor->updates, part.factor->bias, stride}, stride);
    }
  }
  void add(const program::Embed& op) {
    if (!op.updates.empty()) add({op.updates, {}, program_[op.out].stride()}, 0);
  }
  static void add(const auto& /*other*/) {}

  void bind(const Workspace& space) {
    for (UpdatedMatrix& matrix : matrices) {
      matrix.shrunk.buffer = space.scratch(Scratch::shrunk).buffer;
      if (matrix.out.bytes > 0) matrix.out.buffer = space.scratch(Scratch::row_biases).buffer;
    }
  }

  std::vector<UpdatedMatrix> matrices;
  LowRankScratch scratch;

 private:
  void add(UpdatedMatrix matrix, int bias_stride) {
    for (const LowRankUpdate& update : matrix.updates) {
      matrix.shrunk_stride =
          std::max(matrix.shrunk_stride, round_up(program_[update.a].columns, 4));
    }
    matrix.shrunk = take(scratch.shrunk_bytes, matrix.shrunk_stride);
    matrix.out = take(scratch.row_bias_bytes, bias_stride);
    matrices.push_back(matrix);
  }

  Range take(std::int64_t& used, int stride) const {
    const Range range{nullptr, used, kWordBytes * stride * rows_};
    used += round_up(range.bytes, kBindingAlignment);
    return range;
  }

  const program::Program& program_;
  int rows_;
};

// One dispatch's list of factors, and the binding that spans them.
struct FactorList {
  LowRankParameters fields;
  Range binding;
  int max_rank = 0;
  std::int64_t elements = 0;  // Those of the largest factor.
};

// Every adapter belongs to one of the lists, whether or not it has an update.
std::vector<FactorList> list_factors(const ChunkRecorder& chunk, const UpdatedMatrix& matrix,
                                     program::WeightId LowRankUpdate::*which,
                                     LowRankParameters fields) {
  const GpuWeights& weights = *chunk.space.weights;
  fields.end_adapter = std::numeric_limits<int>::max();
  fields.shrunk_stride = matrix.shrunk_stride;
  std::vector<FactorList> lists = {{fields, chunk.table()}};
  for (const LowRankUpdate& update : matrix.updates) {
    const program::Weight& factor = chunk.program()[update.*which];
    const Range range = weights.vector(update.*which);
    if (const FactorList& last = lists.back();
        last.max_rank > 0 &&
        (range.buffer != last.binding.buffer || range.offset < last.binding.offset ||
         update.adapter >= last.fields.first_listed + kListedAdapters)) {
      lists.back().fields.end_adapter = fields.first_adapter = update.adapter;
      lists.push_back({fields});
    }
    FactorList& list = lists.back();
    if (list.max_rank == 0) {
      list.binding = range;
      list.fields.first_listed = update.adapter;
      list.fields.bits = factor.format.bits;
    }
    const std::int64_t offset = range.offset - list.binding.offset;
    list.binding.bytes = std::max(list.binding.bytes, offset + range.bytes);
    list.fields.listed[update.adapter - list.fields.first_listed] =
        static_cast<uint>(offset / kBindingAlignment << kListedRankBits | factor.columns);
    list.max_rank = std::max(list.max_rank, factor.columns);
    list.elements = std::max(list.elements, std::int64_t{factor.rows} * factor.columns);
  }
  return lists;
}

// Each row reads its factor anew, which takes about as long as this many rows of a GEMM.
double cost_of(const ChunkRecorder& chunk, const FactorList& list) {
  constexpr double kRowsPerFactorRead = 8;
  return kRowsPerFactorRead * chunk.shape.rows * static_cast<double>(list.elements);
}

void record_shrink(ChunkRecorder& chunk, const UpdatedMatrix& matrix, Range source,
                   LowRankParameters fields) {
  if (matrix.updates.empty()) return;
  fields.quads = chunk.program()[matrix.updates[0].a].panels() * kPanelSize / 4;
  for (const FactorList& list : list_factors(chunk, matrix, &LowRankUpdate::a, fields)) {
    chunk.writer.add({.kernel = "shrink",
                      .reads = {chunk.table(), list.binding, source},
                      .writes = {matrix.shrunk},
                      .parameters = parameters_of(list.fields),
                      .groups = {ceil_div(list.max_rank, 4), chunk.shape.rows, 1},
                      .multiply_adds = fields.is_embedding != 0 ? 0 : cost_of(chunk, list)});
  }
}

void record_expand(ChunkRecorder& chunk, const UpdatedMatrix& matrix, LowRankParameters fields) {
  fields.quads = matrix.out_stride / 4;
  fields.has_bias = matrix.bias.has_value();
  for (const FactorList& list : list_factors(chunk, matrix, &LowRankUpdate::b, fields)) {
    chunk.writer.add(
        {.kernel = "expand",
         .reads = {chunk.table(), list.binding, matrix.shrunk, chunk.vector(matrix.bias)},
         .writes = {matrix.out},
         .parameters = parameters_of(list.fields),
         .groups = {ceil_div(fields.quads, kGroupThreads), chunk.shape.rows, 1},
         .multiply_adds = cost_of(chunk, list)});
  }
}

template <class SomeOp>
std::vector<UpdatedMatrix> updated_matrices(const ChunkRecorder& chunk, const SomeOp& op) {
  if (!chunk.shape.has_adapters) return {};
  LowRankLayout layout(chunk.program(), chunk.shape.rows);
  layout.add(op);
  layout.bind(chunk.space);
  return std::move(layout.matrices);
}

}  // namespace

bool has_updates(const program::MatMul::Part& part) {
  return !part.main.updates.empty() || (part.factor && !part.factor->updates.empty());
}

LowRankScratch low_rank_scratch(const program::Program& program, const program::Op& op, int rows) {
  LowRankLayout layout(program, rows);
  std::visit([&](const auto& each) { layout.add(each); }, op);
  return layout.scratch;
}

// The matrices need no barrier between them, so each half of all of them runs side by side.
std::vector<std::optional<RowBiases>> record_row_biases(ChunkRecorder& chunk,
                                                        const program::MatMul& op) {
  const std::vector<UpdatedMatrix> matrices = updated_matrices(chunk, op);
  for (const UpdatedMatrix& matrix : matrices) record_shrink(chunk, matrix, chunk.value(op.in), {});
  for (const UpdatedMatrix& matrix : matrices) record_expand(chunk, matrix, {});

  std::vector<std::optional<RowBiases>> biases(op.parts.size());
  auto next = matrices.begin();
  for (size_t index = 0; next != matrices.end(); ++index) {
    if (!has_updates(op.parts[index])) continue;
    const auto last = next + (op.parts[index].factor ? 1 : 0);
    biases[index] = {next->out, last->out};
    next = last + 1;
  }
  return biases;
}

void record_updates(ChunkRecorder& chunk, const program::Embed& op, const EmbedParameters& lookup) {
  const LowRankParameters fields{
      .is_embedding = 1, .index_word = lookup.index_word, .index_addend = lookup.index_addend};
  for (UpdatedMatrix& matrix : updated_matrices(chunk, op)) {
    matrix.out = chunk.value(op.out);
    record_shrink(chunk, matrix, whole(*chunk.space.draws), fields);
    record_expand(chunk, matrix, fields);
  }
}

}  // namespace plait::backend::gpu
