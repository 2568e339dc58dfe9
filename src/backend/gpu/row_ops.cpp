// The dispatches of the cheap ops that treat each row on its own.
#include <algorithm>

#include "backend/gpu/chunk_recorder.h"
#include "backend/gpu/low_rank_ops.h"
#include "backend/gpu/panel_layout.h"

namespace plait::backend::gpu {
namespace {
using program::ValueId;

constexpr int kMaxUploadGroups = 32;
constexpr int kHeadsPerNormGroup = 4;

void record_elementwise(ChunkRecorder& chunk, ElementwiseParameters fields, ValueId left,
                        Range right, ValueId out, std::optional<program::WeightId> bias = {}) {
  fields.width = chunk.width(out);
  fields.stride = chunk.stride(out);
  fields.left_width = chunk.width(left);
  fields.left_stride = chunk.stride(left);
  fields.left_rows = chunk.shape.rows;
  chunk.writer.add({.kernel = "elementwise",
                    .reads = {chunk.table(), chunk.value(left), right, chunk.vector(bias)},
                    .writes = {chunk.value(out)},
                    .parameters = parameters_of(fields),
                    .groups = {ceil_div(fields.stride, kGroupThreads), chunk.shape.rows, 1}});
}

void record_pair(ChunkRecorder& chunk, int kind, ValueId left, ValueId right, ValueId out) {
  record_elementwise(chunk, {.kind = kind, .right_stride = chunk.stride(right)}, left,
                     chunk.value(right), out);
}

}  // namespace

void record_table_upload(ChunkRecorder& chunk) {
  const auto maximum = static_cast<int>(chunk.table().bytes / kVectorBytes);
  const int groups =
      std::min({ceil_div(maximum, kGroupThreads), 2 * chunk.shape.rows, kMaxUploadGroups});
  chunk.writer.add({.kernel = "upload",
                    .reads = {chunk.stage.chunks[chunk.chunk].staged_table.range()},
                    .writes = {chunk.table()},
                    .parameters = parameters_of(CopyParameters{groups * kGroupThreads}),
                    .groups = {groups, 1, 1}});
}

void record_pick(ChunkRecorder& output_chunk, ValueId id, int body_chunk) {
  const StageBuffers& body = output_chunk.space.body;
  const ElementwiseParameters fields{.kind = kElementwisePick,
                                     .width = output_chunk.width(id),
                                     .stride = output_chunk.stride(id),
                                     .left_stride = output_chunk.stride(id),
                                     .first = body_chunk * body.plan.chunk_rows,
                                     .left_rows = body.plan.chunk_rows};
  output_chunk.writer.add(
      {.kernel = "elementwise",
       .reads = {output_chunk.table(), body.value(id, body_chunk), output_chunk.table(),
                 output_chunk.table()},
       .writes = {output_chunk.value(id)},
       .parameters = parameters_of(fields),
       .groups = {ceil_div(fields.stride, kGroupThreads), output_chunk.shape.rows, 1}});
}

void record_norm(ChunkRecorder& chunk, const program::Norm& op, bool also_quantizes) {
  const int size = chunk.program()[op.gain].columns;
  const NormParameters norm{.size = size,
                            .heads = chunk.width(op.out) / size,
                            .stride = chunk.stride(op.out),
                            .is_centred = op.kind == program::Norm::Kind::layer,
                            .has_bias = op.bias.has_value(),
                            .quant_pitch = also_quantizes ? chunk.shape.rows : 0,
                            .epsilon = op.epsilon};
  Launch launch{
      .kernel = "norm_heads",
      .reads = {chunk.table(), chunk.value(op.in), chunk.vector(op.gain), chunk.vector(op.bias)},
      .writes = {chunk.value(op.out)},
      .parameters = parameters_of(norm),
      .groups = {ceil_div(norm.heads, kHeadsPerNormGroup), chunk.shape.rows, 1}};
  if (norm.heads == 1) {
    launch.kernel = "norm";
    launch.writes.push_back(chunk.quants());
    launch.groups = {chunk.shape.rows, 1, 1};
    if (also_quantizes) chunk.quantized = {op.out};
  }
  chunk.writer.add(std::move(launch));
}

void record_op(ChunkRecorder& chunk, const program::Embed& op) {
  const program::Weight& table = chunk.program()[op.table];
  const PanelLayout layout(table);
  const bool by_position = table.role == program::Weight::Role::positions;
  for (const WeightPart& part : chunk.space.weights->parts(op.table)) {
    const MatrixBinding bound = chunk.space.weights->matrices(part, table.format);
    const EmbedParameters embed{
        .panels = layout.offsets(),
        .width = chunk.width(op.out),
        .stride = chunk.stride(op.out),
        .index_word = op.row ? -1 : (by_position ? kRowPosition : kRowToken),
        .index_addend = op.row.value_or(0) - table.shard_first,
        .table_rows = table.rows,
        .first_row = part.first_row,
        .end_row = part.first_row + part.rows,
        .points_at = bound.points_at};
    chunk.writer.add({.kernel = "embed",
                      .constants = layout.kernel_constants(),
                      .reads = {chunk.table(), bound.range, whole(*chunk.space.draws)},
                      .writes = {chunk.value(op.out)},
                      .parameters = parameters_of(embed),
                      .groups = {ceil_div(embed.stride / 4, kGroupThreads), chunk.shape.rows, 1}});
    if (&part == &chunk.space.weights->parts(op.table).back()) record_updates(chunk, op, embed);
  }
}

// Each float of an image is read once, so the kernel reads it where the host wrote it.
void record_op(ChunkRecorder& chunk, const program::ImageInput& op) {
  if (!chunk.shape.has_images) return record_op(chunk, program::Slice{0, op.in, op.out});
  record_elementwise(chunk,
                     {.kind = op.adds ? kElementwiseAddImage : kElementwiseEmbedImage,
                      .right_stride = chunk.space.plan.image_words,
                      .first = op.first},
                     op.in, chunk.stage.chunks[chunk.chunk].images->range(), op.out);
}

void record_op(ChunkRecorder& chunk, const program::Clip& op) {
  record_elementwise(chunk, {.kind = kElementwiseClip}, op.in, chunk.vector(op.low), op.out,
                     op.high);
}

void record_op(ChunkRecorder& chunk, const program::Activate& op) {
  record_elementwise(chunk,
                     {.kind = kElementwiseActivate, .activation = static_cast<int>(op.activation)},
                     op.in, chunk.table(), op.out);
}

void record_op(ChunkRecorder& chunk, const program::Combine& op) {
  using Kind = program::Combine::Kind;
  static_assert(static_cast<int>(Kind::multiply) == kElementwiseMultiply &&
                static_cast<int>(Kind::subtract) == kElementwiseSubtract);
  record_pair(chunk, static_cast<int>(op.kind), op.left, op.right, op.out);
}

void record_op(ChunkRecorder& chunk, const program::Affine& op) {
  const int width = chunk.width(op.in);
  record_elementwise(chunk,
                     {.kind = kElementwiseAffine,
                      .gain_run = width / chunk.program()[op.gain].columns,
                      .bias_run = width / chunk.program()[op.bias].columns,
                      .low = op.low,
                      .high = op.high},
                     op.in, chunk.vector(op.gain), op.out, op.bias);
}

void record_op(ChunkRecorder& chunk, const program::Concatenate& op) {
  record_pair(chunk, kElementwiseConcatenate, op.left, op.right, op.out);
}

void record_op(ChunkRecorder& chunk, const program::Gather& op) {
  record_elementwise(chunk, {.kind = kElementwiseGather}, op.in, chunk.vector(op.order), op.out);
}

void record_op(ChunkRecorder& chunk, const program::Scale& op) {
  record_elementwise(chunk, {.kind = kElementwiseScale, .factor = op.factor, .cap = op.cap}, op.in,
                     chunk.table(), op.out);
}

void record_op(ChunkRecorder& chunk, const program::Slice& op) {
  record_elementwise(chunk, {.kind = kElementwiseSlice, .first = op.first, .heads = op.heads},
                     op.in, chunk.table(), op.out);
}

}  // namespace plait::backend::gpu
