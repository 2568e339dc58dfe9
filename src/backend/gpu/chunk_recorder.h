// Records the dispatches of each op for one row chunk.
#pragma once
#include <optional>
#include <span>

#include "backend/gpu/command_writer.h"
#include "backend/gpu/step_table.h"
#include "backend/gpu/workspace.h"

namespace plait::backend::gpu {

// A value in the form that matmuls with integer weights read.
struct Quantized {
  program::ValueId value;
  // If set, this op makes the value, and is deferred as kernels/quantized_rows.glsl describes.
  const program::Norm* norm = nullptr;

  program::ValueId source() const { return norm != nullptr ? norm->in : value; }
};

struct ChunkRecorder {
  const Workspace& space;
  const StageBuffers& stage;
  int chunk;
  ShapeClass shape;  // Its rows are those of this chunk.
  CommandWriter& writer;
  std::optional<Quantized> quantized;  // This is what quants() now holds.
  size_t current_quants = 0;

  const program::Program& program() const { return space.program; }
  int width(program::ValueId id) const { return space.program[id].width; }
  int stride(program::ValueId id) const { return space.program[id].stride(); }
  Range value(program::ValueId id) const { return stage.value(id, chunk); }
  Range quants() const { return whole(*stage.chunks[chunk].quants[current_quants]); }
  // A matmul quantizes its result into the other buffer, which then takes over.
  Range next_quants() const { return whole(*stage.chunks[chunk].quants[1 - current_quants]); }
  void swap_quants() { current_quants = 1 - current_quants; }
  // This also stands in for any binding that a dispatch does not read.
  Range table() const { return whole(*stage.chunks[chunk].table); }
  Range vector(std::optional<program::WeightId> id) const {
    return id ? space.weights->vector(*id) : table();
  }
};

// These are in row_ops.cpp.
void record_table_upload(ChunkRecorder& chunk);
void record_pick(ChunkRecorder& output_chunk, program::ValueId id, int body_chunk);
void record_norm(ChunkRecorder& chunk, const program::Norm& op, bool also_quantizes);
void record_op(ChunkRecorder& chunk, const program::Embed& op);
void record_op(ChunkRecorder& chunk, const program::ImageInput& op);
void record_op(ChunkRecorder& chunk, const program::Activate& op);
void record_op(ChunkRecorder& chunk, const program::Clip& op);
void record_op(ChunkRecorder& chunk, const program::Affine& op);
void record_op(ChunkRecorder& chunk, const program::Combine& op);
void record_op(ChunkRecorder& chunk, const program::Concatenate& op);
void record_op(ChunkRecorder& chunk, const program::Gather& op);
void record_op(ChunkRecorder& chunk, const program::Scale& op);
void record_op(ChunkRecorder& chunk, const program::Slice& op);

// These are in matmul_ops.cpp. If the op has a quantized_input(), record_quantization() must come
// first. `next` is the quantized input of the op that follows, which a matmul makes if it can.
void record_quantization(ChunkRecorder& chunk, const Quantized& wanted);
void record_matmul(ChunkRecorder& chunk, const program::MatMul& op,
                   const std::optional<Quantized>& next);
void record_op(ChunkRecorder& chunk, const program::HeadMatMul& op);
void record_op(ChunkRecorder& chunk, const program::Experts& op);

// An attention op, with the QK-norms that are fused into it.
struct FusedAttention {
  const program::Attention& op;
  const program::Norm* query_norm = nullptr;
  const program::Norm* key_norm = nullptr;
  std::span<const program::Op> later;  // These ops follow it.
};

// These are in attention_ops.cpp. The first gives nothing unless `ops` start with an attention op,
// or with norms that can be fused into one.
std::optional<FusedAttention> fuse_attention(const program::Program& program,
                                             std::span<const program::Op> ops);
void record_attention(std::span<ChunkRecorder> chunks, const FusedAttention& fused);

// These are in sequence_ops.cpp.
void record_op(ChunkRecorder& chunk, const program::Convolve& op);
void record_op(ChunkRecorder& chunk, const program::LinearAttention& op);
void record_op(ChunkRecorder& chunk, const program::Spill& op);
void record_op(ChunkRecorder& chunk, const program::Reload& op);

}  // namespace plait::backend::gpu
