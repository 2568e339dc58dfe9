#include "backend/gpu/script.h"

#include <algorithm>

#include "backend/gpu/band_recorder.h"

namespace plait::backend::gpu {
namespace {

class ScriptRecorder {
 public:
  ScriptRecorder(const Workspace& space, const StageBuffers& stage, const ShapeClass& shape)
      : space_(space), is_head_(&stage == &space.output_stage), writer_(space.queue.device()) {
    ShapeClass of_band = shape;
    of_band.rows = std::min(shape.rows, stage.plan.band_rows);
    for (int band = 0; band * of_band.rows < shape.rows; ++band) {
      bands_.push_back({space, stage, band, of_band, writer_});
    }
  }

  Script record() {
    for (BandRecorder& band : bands_) record_table_upload(band);
    if (is_head_) add_picks();
    for (later_ = (is_head_ ? space_.program.output_stage : space_.program.body).ops;
         !later_.empty();) {
      const program::Op& op = later_.front();
      later_ = later_.subspan(1);
      if (const auto in = rounded_input(space_.program, op)) {
        for (BandRecorder& band : bands_) record_rounding(band, *in);
      }
      std::visit([this](const auto& each) { this->add(each); }, op);
    }
    end_recordings();
    return std::move(script_);
  }

 private:
  void end_recordings() {
    for (auto& recording : writer_.take()) script_.emplace_back(std::move(recording));
  }

  void add_picks() {
    for (int from = 0; from < space_.body.plan.bands; ++from) {
      for (const program::ValueId id : space_.program.carried) {
        for (BandRecorder& band : bands_) record_pick(band, id, from);
      }
    }
  }

  void add(const auto& op) {
    for (BandRecorder& band : bands_) record_op(band, op);
  }

  void add(const program::Input& op) {
    end_recordings();
    script_.emplace_back(&op);
  }

  void add(const program::AllGather& op) {
    end_recordings();
    script_.emplace_back(&op);
  }

  void add(const program::Norm& op) {
    std::optional<program::ValueId> next_rounded;
    for (auto next = later_.begin(); next != later_.end() && !next_rounded; ++next) {
      next_rounded = rounded_input(space_.program, *next);
    }
    for (BandRecorder& band : bands_) record_norm(band, op, next_rounded == op.out);
  }

  void add(const program::Attention& op) {
    for (BandRecorder& band : bands_) record_key_store(band, op);
    for (BandRecorder& band : bands_) record_op(band, op);
  }

  const Workspace& space_;
  bool is_head_;
  CommandWriter writer_;
  std::vector<BandRecorder> bands_;
  std::span<const program::Op> later_;  // Than the op at hand.
  Script script_;
};

}  // namespace

Script record_script(const Workspace& space, const StageBuffers& stage, const ShapeClass& shape) {
  return ScriptRecorder(space, stage, shape).record();
}

}  // namespace plait::backend::gpu
