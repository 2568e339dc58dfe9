// The dispatches of the recurrent token mixers: the convolution and linear attention. Spills use
// the same states.
#include "backend/gpu/chunk_recorder.h"

namespace plait::backend::gpu {
namespace {

// A token decays, reads, updates and reads again each element of the state. Tokens run in turn, on
// few workgroups, so each of the four counts as eight of a GEMM's multiply-adds.
constexpr double kStateCost = 32;

using StateRule = program::LinearAttention::Rule;
static_assert(StateRule{kDeltaRule} == StateRule::delta &&
              StateRule{kChannelDeltaRule} == StateRule::channel_delta &&
              StateRule{kMambaRule} == StateRule::mamba && StateRule{kRwkvRule} == StateRule::rwkv);

// These are the variants of kernels/linear_attention.comp.
std::uint32_t state_depth(int key_size) { return key_size <= 64 ? 4 : (key_size <= 128 ? 8 : 16); }

void record_spill(ChunkRecorder& chunk, int slot, program::ValueId id, bool reloads) {
  constexpr int kBlockVectors = program::kBlockColumns / 4;
  for (const Pool::Part& part : chunk.space.states.parts(slot)) {
    const SpillParameters fields{.reloads = reloads,
                                 .stride = chunk.stride(id) / 4,
                                 .first_column = part.first_unit * kBlockVectors,
                                 .columns = part.units * kBlockVectors};
    chunk.writer.add({.kernel = "spill",
                      .reads = {chunk.table()},
                      .writes = {whole(*part.buffer), chunk.value(id)},
                      .parameters = parameters_of(fields),
                      .groups = {ceil_div(fields.columns, kGroupThreads), chunk.shape.rows, 1}});
  }
}

}  // namespace

void record_op(ChunkRecorder& chunk, const program::Spill& op) {
  record_spill(chunk, op.state_slot, op.in, false);
}

void record_op(ChunkRecorder& chunk, const program::Reload& op) {
  record_spill(chunk, op.state_slot, op.out, true);
}

void record_op(ChunkRecorder& chunk, const program::Convolve& op) {
  for (const Pool::Part& part : chunk.space.states.parts(op.state_slot)) {
    const ConvolveParameters fields{.taps = op.taps,
                                    .has_bias = op.bias ? 1 : 0,
                                    .width = chunk.width(op.in),
                                    .stride = chunk.stride(op.in),
                                    .first_column = part.first_unit * program::kBlockColumns,
                                    .columns = part.units * program::kBlockColumns,
                                    .run_words = chunk.space.plan.run_words};
    chunk.writer.add({.kernel = "convolve",
                      .reads = {chunk.table(), chunk.value(op.in), chunk.vector(op.filters),
                                chunk.vector(op.bias.value_or(op.filters))},
                      .writes = {whole(*part.buffer), chunk.value(op.out)},
                      .parameters = parameters_of(fields),
                      .groups = {ceil_div(fields.columns, kGroupThreads), chunk.shape.runs, 1}});
  }
}

// Its five inputs would take too many bindings, so it binds all of the chunk's values.
void record_op(ChunkRecorder& chunk, const program::LinearAttention& op) {
  const program::LinearAttention::Shape& shape = op.shape;
  const Range values = whole(*chunk.stage.chunks[chunk.chunk].values);
  const auto word_of = [&](std::optional<program::ValueId> id) {
    return id ? static_cast<int>(chunk.value(*id).offset / kWordBytes) : -1;
  };
  for (const Pool::Part& part : chunk.space.states.parts(op.state_slot)) {
    const LinearAttentionParameters fields{
        .heads = shape.value_heads,
        .heads_per_key = shape.value_heads / shape.key_heads,
        .key_size = shape.key_size,
        .value_size = shape.value_size,
        .key_stride = chunk.stride(op.key),
        .value_stride = chunk.stride(op.value),
        .dts = op.decays_per_head(),
        .dt_stride = op.dt ? chunk.stride(*op.dt) : 0,
        .beta_stride = op.beta ? chunk.stride(*op.beta) : 0,
        .query_at = word_of(op.query),
        .key_at = word_of(op.key),
        .value_at = word_of(op.value),
        .dt_at = word_of(op.dt),
        .beta_at = word_of(op.beta),
        .min_step = op.limits.min_step,
        .max_step = op.limits.max_step,
        .first_head = part.first_unit,
        .part_heads = part.units,
        .head_words = static_cast<int>(part.unit_bytes / kWordBytes),
        .run_words = chunk.space.plan.run_words};
    chunk.writer.add(
        {.kernel = "linear_attention",
         .constants = {state_depth(shape.key_size), static_cast<std::uint32_t>(op.rule)},
         .reads = {chunk.table(), values, chunk.vector(op.a_log),
                   chunk.vector(op.bonus.value_or(op.a_log))},
         .writes = {whole(*part.buffer), chunk.value(op.out)},
         .parameters = parameters_of(fields),
         .groups = {ceil_div(shape.value_size, kStateColumns), part.units, chunk.shape.runs},
         .multiply_adds =
             kStateCost * part.units * shape.key_size * shape.value_size * chunk.shape.rows});
    chunk.writer.add({.kernel = "write_journal",
                      .reads = {chunk.table(), values},
                      .writes = {whole(*part.buffer), chunk.value(op.out)},
                      .parameters = parameters_of(fields),
                      .groups = {part.units, chunk.shape.rows, 1}});
  }
}

}  // namespace plait::backend::gpu
