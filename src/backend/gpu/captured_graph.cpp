#include "backend/gpu/captured_graph.h"

#include <algorithm>

#include "backend/gpu/chunk_recorder.h"
#include "backend/gpu/low_rank_ops.h"

namespace plait::backend::gpu {
namespace {

class GraphCapturer {
 public:
  GraphCapturer(const Workspace& space, const StageBuffers& stage, const ShapeClass& shape)
      : space_(space),
        is_output_stage_(&stage == &space.output_stage),
        writer_(space.queue.device(), space.rates),
        later_(space.ops_of(stage, shape.pass)) {
    ShapeClass of_chunk = shape;
    of_chunk.rows = std::min(shape.rows, stage.plan.chunk_rows);
    for (int chunk = 0; chunk * of_chunk.rows < shape.rows; ++chunk) {
      chunks_.push_back({space, stage, chunk, of_chunk, writer_});
    }
  }

  CapturedGraph record() {
    for (ChunkRecorder& chunk : chunks_) record_table_upload(chunk);
    if (is_output_stage_) add_picks();
    while (!later_.empty()) {
      if (const auto fused = fuse_attention(space_.program, later_)) {
        later_ = fused->later;
        record_attention(chunks_, *fused);
        continue;
      }
      const program::Op& op = later_.front();
      later_ = later_.subspan(1);
      if (const auto in = quantized_input(space_.program, op)) {
        for (ChunkRecorder& chunk : chunks_) record_quantization(chunk, {*in});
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

  // Returns the first of `ops` that has a quantized input, if that input is `id`.
  const program::Op* first_to_quantize(program::ValueId id,
                                       std::span<const program::Op> ops) const {
    for (const program::Op& op : ops) {
      if (std::holds_alternative<program::HeadMatMul>(op)) break;  // It overwrites the quants.
      if (const auto in = quantized_input(space_.program, op)) return in == id ? &op : nullptr;
    }
    return nullptr;
  }

  // Returns the matmul that a norm is deferred to, if any. Deferring changes roundings, so it must
  // not depend on whether a drafter reads the norm's result too. That rules out the lm_head, whose
  // norm a drafter moves to another stage.
  const program::MatMul* deferred_to(const program::Norm& op,
                                     std::span<const program::Op> after) const {
    const program::Program& program = space_.program;
    const auto* matmul = std::get_if<program::MatMul>(first_to_quantize(op.out, after));
    const bool is_deferred =
        matmul != nullptr && op.kind != program::Norm::Kind::layer && !op.bias &&
        program[op.gain].columns == program[op.out].width &&
        program[matmul->parts[0].main.weight].role == program::Weight::Role::projection;
    return is_deferred ? matmul : nullptr;
  }

  // Says whether the input of a later matmul is needed as floats, by it or by anything else.
  bool needs_floats(const program::MatMul& matmul) const {
    const program::Program& program = space_.program;
    const auto reads_floats = [&](const program::MatMul::Part& part) {
      return (chunks_[0].shape.has_adapters && has_updates(part)) ||
             program[part.main.weight].format.is_float() ||
             (part.factor && program[part.factor->weight].format.is_float());
    };
    std::ptrdiff_t reads = std::ranges::count(program.carried, matmul.in) +
                           std::ranges::count(program.outputs, matmul.in, &program::Output::value);
    for (const program::Op& op : later_) reads += std::ranges::count(inputs_of(op), matmul.in);
    return reads > 1 || std::ranges::any_of(matmul.parts, reads_floats);
  }

  std::optional<Quantized> next_quantized() const {
    if (later_.empty()) return std::nullopt;
    const auto* norm = std::get_if<program::Norm>(&later_.front());
    if (norm != nullptr && deferred_to(*norm, later_.subspan(1)) != nullptr)
      return Quantized{norm->out, norm};
    if (const auto in = quantized_input(space_.program, later_.front())) return Quantized{*in};
    return std::nullopt;
  }

  void add(const program::MatMul& op) {
    for (ChunkRecorder& chunk : chunks_) record_matmul(chunk, op, next_quantized());
  }

  void add(const program::Norm& op) {
    const program::MatMul* matmul = deferred_to(op, later_);
    if (matmul != nullptr) {
      for (ChunkRecorder& chunk : chunks_) record_quantization(chunk, {op.out, &op});
      if (!needs_floats(*matmul)) return;
    }
    const bool quantizes = matmul == nullptr && first_to_quantize(op.out, later_) != nullptr;
    for (ChunkRecorder& chunk : chunks_) record_norm(chunk, op, quantizes);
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
