// Records the dispatches of each op for one band of rows.
#pragma once
#include <optional>

#include "backend/gpu/command_writer.h"
#include "backend/gpu/step_table.h"
#include "backend/gpu/workspace.h"

namespace plait::backend::gpu {

struct BandRecorder {
  const Workspace& space;
  const StageBuffers& stage;
  int band;
  ShapeClass shape;  // Its rows are the band's.
  CommandWriter& writer;
  std::optional<program::ValueId> rounded;  // What the band's codes hold.

  const program::Program& program() const { return space.program; }
  int width(program::ValueId id) const { return space.program[id].width; }
  int stride(program::ValueId id) const { return space.program[id].stride(); }
  Range value(program::ValueId id) const { return stage.value(id, band); }
  Range quants() const { return whole(*stage.bands[band].quants); }
  // Also stands in for any binding that a dispatch does not read.
  Range table() const { return whole(*stage.bands[band].table); }
  Range vector(std::optional<program::WeightId> id) const {
    return id ? space.weights->vector(*id) : table();
  }
};

// row_ops.cpp
void record_table_upload(BandRecorder& band);
void record_pick(BandRecorder& head_band, program::ValueId id, int body_band);
void record_norm(BandRecorder& band, const program::Norm& op, bool also_rounds);
void record_op(BandRecorder& band, const program::Embed& op);
void record_op(BandRecorder& band, const program::Activate& op);
void record_op(BandRecorder& band, const program::Combine& op);
void record_op(BandRecorder& band, const program::Concatenate& op);
void record_op(BandRecorder& band, const program::Gather& op);
void record_op(BandRecorder& band, const program::Scale& op);
void record_op(BandRecorder& band, const program::Slice& op);

// products.cpp. If the op has a rounded_input(), record_rounding() must come first.
void record_rounding(BandRecorder& band, program::ValueId id);
void record_op(BandRecorder& band, const program::MatMul& op);
void record_op(BandRecorder& band, const program::Experts& op);

// sequence_ops.cpp. Every band must store its keys before any attends.
void record_key_store(BandRecorder& band, const program::Attention& op);
void record_op(BandRecorder& band, const program::Attention& op);
void record_op(BandRecorder& band, const program::Convolve& op);
void record_op(BandRecorder& band, const program::DeltaRule& op);

}  // namespace plait::backend::gpu
