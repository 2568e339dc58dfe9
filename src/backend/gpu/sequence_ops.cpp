// The dispatches of the recurrent token mixers: the convolution and the delta rule.
#include "backend/gpu/chunk_recorder.h"

namespace plait::backend::gpu {
namespace {

// A token decays, reads, updates and reads again each element of the state. Tokens run in turn, on
// few workgroups, so each of the four counts as eight of a GEMM's multiply-adds.
constexpr double kDeltaCost = 32;

// These are the variants of kernels/delta_rule.comp.
std::uint32_t delta_depth(int key_size) { return key_size <= 64 ? 4 : (key_size <= 128 ? 8 : 16); }

}  // namespace

void record_op(ChunkRecorder& chunk, const program::Convolve& op) {
  for (const Pool::Part& part : chunk.space.states.parts(op.state_slot)) {
    const ConvolveParameters fields{.taps = op.taps,
                                    .width = chunk.width(op.in),
                                    .stride = chunk.stride(op.in),
                                    .first_column = part.first_unit * program::kBlockColumns,
                                    .columns = part.units * program::kBlockColumns,
                                    .run_words = chunk.space.plan.run_words};
    chunk.writer.add({.kernel = "convolve",
                      .reads = {chunk.table(), chunk.value(op.in), chunk.vector(op.filters)},
                      .writes = {whole(*part.buffer), chunk.value(op.out)},
                      .parameters = parameters_of(fields),
                      .groups = {ceil_div(fields.columns, kGroupThreads), chunk.shape.runs, 1}});
  }
}

// Its five inputs would take too many bindings, so it binds all of the chunk's values.
void record_op(ChunkRecorder& chunk, const program::DeltaRule& op) {
  const program::DeltaRule::Shape& shape = op.shape;
  const Range values = whole(*chunk.stage.chunks[chunk.chunk].values);
  const auto word_of = [&](program::ValueId id) {
    return static_cast<int>(chunk.value(id).offset / kWordBytes);
  };
  for (const Pool::Part& part : chunk.space.states.parts(op.state_slot)) {
    const DeltaParameters fields{.heads = shape.value_heads,
                                 .heads_per_key = shape.value_heads / shape.key_heads,
                                 .key_size = shape.key_size,
                                 .value_size = shape.value_size,
                                 .key_stride = chunk.stride(op.key),
                                 .value_stride = chunk.stride(op.value),
                                 .head_stride = chunk.stride(op.dt),
                                 .query_at = word_of(op.query),
                                 .key_at = word_of(op.key),
                                 .value_at = word_of(op.value),
                                 .dt_at = word_of(op.dt),
                                 .beta_at = word_of(op.beta),
                                 .first_head = part.first_unit,
                                 .part_heads = part.units,
                                 .head_words = static_cast<int>(part.unit_bytes / kWordBytes),
                                 .run_words = chunk.space.plan.run_words};
    chunk.writer.add(
        {.kernel = "delta_rule",
         .constants = {delta_depth(shape.key_size)},
         .reads = {chunk.table(), values, chunk.vector(op.a_log)},
         .writes = {whole(*part.buffer), chunk.value(op.out)},
         .parameters = parameters_of(fields),
         .groups = {ceil_div(shape.value_size, kDeltaColumns), part.units, chunk.shape.runs},
         .multiply_adds =
             kDeltaCost * part.units * shape.key_size * shape.value_size * chunk.shape.rows});
    chunk.writer.add({.kernel = "delta_journal",
                      .reads = {chunk.table(), values},
                      .writes = {whole(*part.buffer), chunk.value(op.out)},
                      .parameters = parameters_of(fields),
                      .groups = {part.units, chunk.shape.rows, 1}});
  }
}

}  // namespace plait::backend::gpu
