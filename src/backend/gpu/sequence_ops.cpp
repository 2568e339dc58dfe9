// The dispatches of the ops that look at a sequence's other tokens.
#include <algorithm>

#include "backend/arithmetic.h"
#include "backend/gpu/band_recorder.h"

namespace plait::backend::gpu {
namespace {

AttentionParameters attention_fields(const BandRecorder& band, const program::Attention& op) {
  const ExecutorPlan& plan = band.space.plan;
  const program::Attention::Shape& shape = op.shape;
  const auto view = std::ranges::find(plan.views, View{shape.window, shape.causal});
  return {.heads = shape.heads,
          .heads_per_key = shape.heads / shape.kv_heads,
          .head_size = shape.head_size,
          .padded_size = padded_head_size(shape.head_size),
          .query_stride = band.stride(op.query),
          .key_stride = band.stride(op.key),
          .rope = op.rope,
          .rope_pairs = static_cast<int>(band.program().ropes[op.rope].frequencies.size()),
          .rotation_words = plan.rotation_words,
          .spread_width = plan.cache_bits == 8 ? spread_width(shape.head_size) : 1,
          .scale = shape.scale,
          .score_cap = shape.score_cap,
          .window = shape.window,
          .is_causal = shape.causal,
          .has_sinks = op.sinks.has_value(),
          .view = static_cast<int>(view - plan.views.begin()),
          .cache_group = op.cache_group};
}

AttentionParameters for_part(AttentionParameters fields, const Pool::Part& part) {
  fields.first_key_head = part.first_unit;
  fields.key_heads = part.units;
  fields.head_vectors = static_cast<int>(part.unit_bytes / kVectorBytes);
  return fields;
}

std::vector<std::uint32_t> cache_constants(const BandRecorder& band) {
  return {static_cast<std::uint32_t>(band.space.plan.cache_bits)};
}

// As the variants of kernels/delta_rule.comp.
std::uint32_t delta_depth(int key_size) { return key_size <= 64 ? 4 : (key_size <= 128 ? 8 : 16); }

}  // namespace

void record_key_store(BandRecorder& band, const program::Attention& op) {
  for (const Pool::Part& part : band.space.pages.parts(op.cache_slot)) {
    band.writer.add({.kernel = "store_keys",
                     .constants = cache_constants(band),
                     .reads = {band.table(), band.value(op.key), band.value(op.value)},
                     .writes = {whole(*part.buffer)},
                     .parameters = parameters_of(for_part(attention_fields(band, op), part)),
                     .groups = {part.units, band.shape.rows, 1}});
  }
}

void record_op(BandRecorder& band, const program::Attention& op) {
  AttentionParameters fields = attention_fields(band, op);
  const Range queries = band.space.scratch(Scratch::queries);
  const Range slots = band.space.scratch(Scratch::slots);
  band.writer.add({.kernel = "rotate_queries",
                   .reads = {band.table(), band.value(op.query)},
                   .writes = {queries},
                   .parameters = parameters_of(fields),
                   .groups = {fields.heads, band.shape.rows, 1}});

  const int window_rounds = ceil_div(op.shape.window / kPieceTokens + 3, kRoundPieces);
  const bool is_windowed = op.shape.window > 0 && op.shape.causal;
  const int rounds = is_windowed ? std::min(window_rounds, band.shape.rounds) : band.shape.rounds;
  for (int round = 0; round < rounds; ++round) {
    fields.first_panel = round * kRoundPieces;
    for (const Pool::Part& part : band.space.pages.parts(op.cache_slot)) {
      // Two sums, in floats, which take about four times as long as a product's integers.
      const double for_row =
          8.0 * part.units * fields.heads_per_key * fields.head_size * kRoundPieces * kPieceTokens;
      band.writer.add({.kernel = "attend",
                       .constants = cache_constants(band),
                       .reads = {band.table(), queries, whole(*part.buffer)},
                       .writes = {slots},
                       .parameters = parameters_of(for_part(fields, part)),
                       .groups = {std::min(band.shape.items, band.stage.plan.attention_slots),
                                  part.units, ceil_div(fields.heads_per_key, kTileQueries)},
                       .multiply_adds = for_row * band.shape.rows});
    }
  }
  band.writer.add({.kernel = "fold_attention",
                   .reads = {band.table(), slots, band.vector(op.sinks)},
                   .writes = {band.value(op.out)},
                   .parameters = parameters_of(fields),
                   .groups = {fields.heads, band.shape.rows, 1}});
}

void record_op(BandRecorder& band, const program::Convolve& op) {
  for (const Pool::Part& part : band.space.states.parts(op.state_slot)) {
    const ConvolveParameters fields{.taps = op.taps,
                                    .width = band.width(op.in),
                                    .stride = band.stride(op.in),
                                    .first_column = part.first_unit * program::kBlockColumns,
                                    .columns = part.units * program::kBlockColumns,
                                    .run_words = band.space.plan.run_words};
    band.writer.add({.kernel = "convolve",
                     .reads = {band.table(), band.value(op.in), band.vector(op.filters)},
                     .writes = {whole(*part.buffer), band.value(op.out)},
                     .parameters = parameters_of(fields),
                     .groups = {ceil_div(fields.columns, kGroupThreads), band.shape.runs, 1}});
  }
}

// Its five inputs would take too many bindings, so it binds all of the band's values.
void record_op(BandRecorder& band, const program::DeltaRule& op) {
  const program::DeltaRule::Shape& shape = op.shape;
  const Range values = whole(*band.stage.bands[band.band].values);
  const auto word_of = [&](program::ValueId id) {
    return static_cast<int>(band.value(id).offset / kWordBytes);
  };
  for (const Pool::Part& part : band.space.states.parts(op.state_slot)) {
    const DeltaParameters fields{.heads = shape.value_heads,
                                 .heads_per_key = shape.value_heads / shape.key_heads,
                                 .key_size = shape.key_size,
                                 .value_size = shape.value_size,
                                 .key_stride = band.stride(op.key),
                                 .value_stride = band.stride(op.value),
                                 .head_stride = band.stride(op.dt),
                                 .query_at = word_of(op.query),
                                 .key_at = word_of(op.key),
                                 .value_at = word_of(op.value),
                                 .dt_at = word_of(op.dt),
                                 .beta_at = word_of(op.beta),
                                 .first_head = part.first_unit,
                                 .part_heads = part.units,
                                 .head_words = static_cast<int>(part.unit_bytes / kWordBytes),
                                 .run_words = band.space.plan.run_words};
    band.writer.add(
        {.kernel = "delta_rule",
         .constants = {delta_depth(shape.key_size)},
         .reads = {band.table(), values, band.vector(op.a_log)},
         .writes = {whole(*part.buffer), band.value(op.out)},
         .parameters = parameters_of(fields),
         .groups = {ceil_div(shape.value_size, kDeltaColumns), part.units, band.shape.runs}});
    band.writer.add({.kernel = "delta_journal",
                     .reads = {band.table(), values},
                     .writes = {whole(*part.buffer), band.value(op.out)},
                     .parameters = parameters_of(fields),
                     .groups = {part.units, band.shape.rows, 1}});
  }
}

}  // namespace plait::backend::gpu
