// The dispatches of the token mixers: attention, the convolution and the delta rule.
#include <algorithm>

#include "backend/arithmetic.h"
#include "backend/gpu/chunk_recorder.h"

namespace plait::backend::gpu {
namespace {

AttentionParameters attention_fields(const ChunkRecorder& chunk, const program::Attention& op) {
  const ExecutorPlan& plan = chunk.space.plan;
  const program::Attention::Shape& shape = op.shape;
  const auto mask = std::ranges::find(plan.masks, MaskKind{shape.window, shape.causal});
  return {.heads = shape.heads,
          .heads_per_key = shape.heads / shape.kv_heads,
          .head_size = shape.head_size,
          .padded_size = padded_head_size(shape.head_size),
          .query_stride = chunk.stride(op.query),
          .key_stride = chunk.stride(op.key),
          .rope = op.rope,
          .rope_pairs = static_cast<int>(chunk.program().ropes[op.rope].frequencies.size()),
          .rotation_words = plan.rotation_words,
          .hadamard_size = plan.cache_bits == 8 ? hadamard_size(shape.head_size) : 1,
          .scale = shape.scale,
          .score_cap = shape.score_cap,
          .window = shape.window,
          .is_causal = shape.causal,
          .has_sinks = op.sinks.has_value(),
          .mask = static_cast<int>(mask - plan.masks.begin()),
          .cache_group = op.cache_group};
}

AttentionParameters for_part(AttentionParameters fields, const Pool::Part& part) {
  fields.first_key_head = part.first_unit;
  fields.key_heads = part.units;
  fields.head_vectors = static_cast<int>(part.unit_bytes / kVectorBytes);
  return fields;
}

std::vector<std::uint32_t> cache_constants(const ChunkRecorder& chunk) {
  return {static_cast<std::uint32_t>(chunk.space.plan.cache_bits)};
}

// A token decays, reads, updates and reads again each element of the state. Tokens run in turn, on
// few workgroups, so each of the four counts as eight of a GEMM's multiply-adds.
constexpr double kDeltaCost = 32;

// These are the variants of kernels/delta_rule.comp.
std::uint32_t delta_depth(int key_size) { return key_size <= 64 ? 4 : (key_size <= 128 ? 8 : 16); }

}  // namespace

void record_kv_store(ChunkRecorder& chunk, const program::Attention& op) {
  for (const Pool::Part& part : chunk.space.pages.parts(op.cache_slot)) {
    chunk.writer.add({.kernel = "store_kv",
                      .constants = cache_constants(chunk),
                      .reads = {chunk.table(), chunk.value(op.key), chunk.value(op.value)},
                      .writes = {whole(*part.buffer)},
                      .parameters = parameters_of(for_part(attention_fields(chunk, op), part)),
                      .groups = {part.units, chunk.shape.rows, 1}});
  }
}

void record_op(ChunkRecorder& chunk, const program::Attention& op) {
  AttentionParameters fields = attention_fields(chunk, op);
  const Range queries = chunk.space.scratch(Scratch::queries);
  const Range slots = chunk.space.scratch(Scratch::slots);
  chunk.writer.add({.kernel = "rotate_queries",
                    .reads = {chunk.table(), chunk.value(op.query)},
                    .writes = {queries},
                    .parameters = parameters_of(fields),
                    .groups = {fields.heads, chunk.shape.rows, 1}});

  const int window_rounds = ceil_div(op.shape.window / kSplitTokens + 3, kRoundSplits);
  const bool is_windowed = op.shape.window > 0 && op.shape.causal;
  const int rounds = is_windowed ? std::min(window_rounds, chunk.shape.rounds) : chunk.shape.rounds;
  const int parallel_splits =
      std::min(chunk.shape.items * std::min(chunk.shape.rows, chunk.space.plan.tile_rows),
               chunk.stage.plan.attention_slots);
  for (int round = 0; round < rounds; ++round) {
    fields.first_split = round * kRoundSplits;
    // The first round also has all the splits that run in parallel.
    const int splits = chunk.shape.rows * kRoundSplits + (round == 0 ? parallel_splits : 0);
    for (const Pool::Part& part : chunk.space.pages.parts(op.cache_slot)) {
      // Attention has two sums, and each is taken to be four times as slow as a GEMM's.
      const double for_split =
          8.0 * part.units * fields.heads_per_key * fields.head_size * kSplitTokens;
      chunk.writer.add({.kernel = "flash_attention",
                        .constants = cache_constants(chunk),
                        .reads = {chunk.table(), queries, whole(*part.buffer)},
                        .writes = {slots},
                        .parameters = parameters_of(for_part(fields, part)),
                        .groups = {std::min(chunk.shape.items, chunk.stage.plan.attention_slots),
                                   part.units, ceil_div(fields.heads_per_key, kTileQueries)},
                        .multiply_adds = for_split * splits});
    }
  }
  chunk.writer.add({.kernel = "merge_attention",
                    .reads = {chunk.table(), slots, chunk.vector(op.sinks)},
                    .writes = {chunk.value(op.out)},
                    .parameters = parameters_of(fields),
                    .groups = {fields.heads, chunk.shape.rows, 1}});
}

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
