#include "backend/gpu/captured_graph.h"

#include <algorithm>

#include "backend/gpu/chunk_recorder.h"

namespace plait::backend::gpu {
namespace {

class GraphCapturer {
 public:
  GraphCapturer(const Workspace& space, const StageBuffers& stage, const ShapeClass& shape)
      : space_(space),
        is_output_stage_(&stage == &space.output_stage),
        writer_(space.queue.device(), space.rates) {
    ShapeClass of_chunk = shape;
    of_chunk.rows = std::min(shape.rows, stage.plan.chunk_rows);
    for (int chunk = 0; chunk * of_chunk.rows < shape.rows; ++chunk) {
      chunks_.push_back({space, stage, chunk, of_chunk, writer_});
    }
  }

  CapturedGraph record() {
    for (ChunkRecorder& chunk : chunks_) record_table_upload(chunk);
    if (is_output_stage_) add_picks();
    for (later_ = (is_output_stage_ ? space_.program.output_stage : space_.program.body).ops;
         !later_.empty();) {
      if (const auto fused = fuse_attention(space_.program, later_)) {
        later_ = fused->later;
        record_attention(chunks_, *fused);
        continue;
      }
      const program::Op& op = later_.front();
      later_ = later_.subspan(1);
      if (const auto in = quantized_input(space_.program, op)) {
        for (ChunkRecorder& chunk : chunks_) record_quantization(chunk, *in);
      }
      std::visit([this](const auto& each) { this->add(each); }, op);
    }
    end_recordings();
    return std::move(graph_);
  }

 private:
  void end_recordings() {
    for (auto& recording : writer_.take()) graph_.emplace_back(std::move(recording));
  }

  void add_picks() {
    for (int from = 0; from < space_.body.plan.chunks; ++from) {
      for (const program::ValueId id : space_.program.carried) {
        for (ChunkRecorder& chunk : chunks_) record_pick(chunk, id, from);
      }
    }
  }

  void add(const auto& op) {
    for (ChunkRecorder& chunk : chunks_) record_op(chunk, op);
  }

  void add(const program::Input& op) {
    end_recordings();
    graph_.emplace_back(&op);
  }

  void add(const program::Offload& op) {
    end_recordings();
    graph_.emplace_back(&op);
  }

  void add(const program::AllGather& op) {
    end_recordings();
    graph_.emplace_back(&op);
  }

  void add(const program::Norm& op) {
    std::optional<program::ValueId> next_quantized;
    for (auto next = later_.begin(); next != later_.end() && !next_quantized; ++next) {
      next_quantized = quantized_input(space_.program, *next);
    }
    for (ChunkRecorder& chunk : chunks_) record_norm(chunk, op, next_quantized == op.out);
  }

  void add(const program::Attention& /*op*/) {}  // fuse_attention() takes them all.

  const Workspace& space_;
  bool is_output_stage_;
  CommandWriter writer_;
  std::vector<ChunkRecorder> chunks_;
  std::span<const program::Op> later_;  // These ops follow the current one.
  CapturedGraph graph_;
};

}  // namespace

CapturedGraph capture_graph(const Workspace& space, const StageBuffers& stage,
                            const ShapeClass& shape) {
  return GraphCapturer(space, stage, shape).record();
}

}  // namespace plait::backend::gpu
