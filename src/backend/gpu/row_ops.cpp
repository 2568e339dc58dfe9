// The dispatches of the ops that take little time.
#include <algorithm>

#include "backend/gpu/band_recorder.h"
#include "backend/gpu/strips.h"

namespace plait::backend::gpu {
namespace {
using program::ValueId;

constexpr int kMaxUploadGroups = 32;
constexpr int kHeadsPerNormGroup = 4;

void record_map(BandRecorder& band, MapParameters map, ValueId left, Range right, ValueId out) {
  map.width = band.width(out);
  map.stride = band.stride(out);
  map.left_width = band.width(left);
  map.left_stride = band.stride(left);
  map.left_rows = band.shape.rows;
  band.writer.add({.kernel = "map",
                   .reads = {band.table(), band.value(left), right},
                   .writes = {band.value(out)},
                   .parameters = parameters_of(map),
                   .groups = {ceil_div(map.stride, kGroupThreads), band.shape.rows, 1}});
}

void record_pair(BandRecorder& band, int kind, ValueId left, ValueId right, ValueId out) {
  record_map(band, {.kind = kind, .right_stride = band.stride(right)}, left, band.value(right),
             out);
}

}  // namespace

void record_table_upload(BandRecorder& band) {
  const auto most = static_cast<int>(band.table().bytes / kVectorBytes);
  const int groups =
      std::min({ceil_div(most, kGroupThreads), 2 * band.shape.rows, kMaxUploadGroups});
  band.writer.add({.kernel = "upload",
                   .reads = {band.stage.bands[band.band].staged_table.range()},
                   .writes = {band.table()},
                   .parameters = parameters_of(CopyParameters{groups * kGroupThreads}),
                   .groups = {groups, 1, 1}});
}

void record_pick(BandRecorder& head_band, ValueId id, int body_band) {
  const StageBuffers& body = head_band.space.body;
  const MapParameters map{.kind = kMapPick,
                          .width = head_band.width(id),
                          .stride = head_band.stride(id),
                          .left_stride = head_band.stride(id),
                          .first = body_band * body.plan.band_rows,
                          .left_rows = body.plan.band_rows};
  head_band.writer.add({.kernel = "map",
                        .reads = {head_band.table(), body.value(id, body_band), head_band.table()},
                        .writes = {head_band.value(id)},
                        .parameters = parameters_of(map),
                        .groups = {ceil_div(map.stride, kGroupThreads), head_band.shape.rows, 1}});
}

void record_norm(BandRecorder& band, const program::Norm& op, bool also_rounds) {
  const int size = band.program()[op.gain].columns;
  const NormParameters norm{.size = size,
                            .heads = band.width(op.out) / size,
                            .stride = band.stride(op.out),
                            .is_centred = op.kind == program::Norm::Kind::layer,
                            .has_bias = op.bias.has_value(),
                            .rounds = also_rounds,
                            .epsilon = op.epsilon};
  Launch launch{
      .kernel = "norm_heads",
      .reads = {band.table(), band.value(op.in), band.vector(op.gain), band.vector(op.bias)},
      .writes = {band.value(op.out)},
      .parameters = parameters_of(norm),
      .groups = {ceil_div(norm.heads, kHeadsPerNormGroup), band.shape.rows, 1}};
  if (norm.heads == 1) {
    launch.kernel = "norm";
    launch.writes.push_back(band.quants());
    launch.groups = {band.shape.rows, 1, 1};
    if (also_rounds) band.rounded = op.out;
  }
  band.writer.add(std::move(launch));
}

void record_op(BandRecorder& band, const program::Embed& op) {
  const program::Weight& table = band.program()[op.table];
  const StripLayout layout(table);
  const bool by_position = table.role == program::Weight::Role::positions;
  for (const Shard& shard : band.space.weights->shards(op.table)) {
    const EmbedParameters embed{
        .strips = layout.strips(),
        .width = band.width(op.out),
        .stride = band.stride(op.out),
        .index_word = op.row ? -1 : (by_position ? kRowPosition : kRowToken),
        .index_addend = op.row.value_or(0) - table.shard_first,
        .table_rows = table.rows,
        .first_row = shard.first_row,
        .end_row = shard.first_row + shard.rows};
    band.writer.add({.kernel = "embed",
                     .constants = layout.kernel_constants(),
                     .reads = {band.table(), band.space.weights->range(shard)},
                     .writes = {band.value(op.out)},
                     .parameters = parameters_of(embed),
                     .groups = {ceil_div(embed.stride / 4, kGroupThreads), band.shape.rows, 1}});
  }
}

void record_op(BandRecorder& band, const program::Activate& op) {
  record_map(band, {.kind = kMapActivate, .activation = static_cast<int>(op.activation)}, op.in,
             band.table(), op.out);
}

void record_op(BandRecorder& band, const program::Combine& op) {
  using Kind = program::Combine::Kind;
  const int kind =
      op.kind == Kind::add ? kMapAdd : (op.kind == Kind::gate ? kMapGate : kMapMultiply);
  record_pair(band, kind, op.left, op.right, op.out);
}

void record_op(BandRecorder& band, const program::Concatenate& op) {
  record_pair(band, kMapConcatenate, op.left, op.right, op.out);
}

void record_op(BandRecorder& band, const program::Gather& op) {
  record_map(band, {.kind = kMapGather}, op.in, band.vector(op.order), op.out);
}

void record_op(BandRecorder& band, const program::Scale& op) {
  record_map(band, {.kind = kMapScale, .factor = op.factor, .cap = op.cap}, op.in, band.table(),
             op.out);
}

void record_op(BandRecorder& band, const program::Slice& op) {
  record_map(band, {.kind = kMapSlice, .first = op.first}, op.in, band.table(), op.out);
}

}  // namespace plait::backend::gpu
