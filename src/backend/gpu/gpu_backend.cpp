#include "backend/gpu/gpu_backend.h"

#include <algorithm>
#include <deque>

#include "backend/gpu/driver_rules.h"
#include "backend/gpu/graph_cache.h"
#include "backend/gpu/page_transfers.h"
#include "backend/gpu/roofline.h"
#include "backend/gpu/top_k_runner.h"
#include "backend/gpu/transfers.h"
#include "backend/ranks/communicator.h"
#include "base/arena.h"
#include "base/error.h"
#include "base/overloaded.h"

namespace plait::backend {
namespace gpu {
namespace {

bool is_picked(const program::Output& output) {
  return output.rows == program::Output::Rows::picked;
}

bool has_image(const Segment& segment) {
  return std::ranges::any_of(segment.images, [&](const ImageRun& run) {
    return run.end() > segment.first_position && run.first_position <= last_seen_by(segment);
  });
}

std::int64_t output_bytes(const program::Program& program, const program::Output& output,
                          const Capacity& capacity) {
  return kWordBytes * program[output.value].stride() *
         (is_picked(output) ? capacity.picked_rows : capacity.step_tokens);
}

std::int64_t host_op_side_bytes(const ExecutorPlan& plan) {
  return std::max(plan.body.host_op_bytes, plan.output_stage.host_op_bytes);
}

class GpuExecutor final : public Executor {
 public:
  GpuExecutor(std::shared_ptr<Device> device, const program::Program& program,
              std::shared_ptr<const GpuWeights> weights, const Capacity& capacity,
              const WorkRates& rates)
      : capacity_(capacity),
        space_(std::move(device), program, std::move(weights), capacity, rates),
        graphs_(space_),
        tables_(space_.program, space_.plan),
        transfers_(space_),
        page_transfers_(space_.queue, capacity),
        top_k_(space_, capacity),
        host_rows_(2 * host_op_side_bytes(space_.plan), "activations"),
        body_{space_.body},
        output_stage_{space_.output_stage} {
    for (const program::Output& output : program.outputs) {
      outputs_.emplace_back(output_bytes(program, output, capacity));
    }
  }

  static Footprint footprint(const program::Program& program, const Capacity& capacity,
                             std::int64_t max_buffer_bytes) {
    const ExecutorPlan plan(program, capacity, max_buffer_bytes);
    Footprint sum = Workspace::footprint(plan);
    sum.staging_bytes += Transfers::staging_bytes(plan) + 2 * host_op_side_bytes(plan) +
                         PageTransfers::staging_bytes(capacity, max_buffer_bytes);
    TopKRunner::add_footprint(program, plan, sum);
    for (const program::Output& output : program.outputs) {
      sum.staging_bytes += output_bytes(program, output, capacity);
    }
    return sum;
  }

  void submit(const Batch& batch) override {
    PLAIT_CHECK(std::ssize(batch.tokens) <= capacity_.step_tokens);
    space_.pages.submit_copies(batch.copies);
    space_.states.submit_copies(batch.state_copies);
    input_ = batch.input;
    run(body_, write_tables(batch));
    space_.queue.mark();
  }

  void wait() override { space_.queue.wait(); }

  // This does not wait, because whatever asks for the results follows it in the queue.
  void pick(std::span<const int> rows) override {
    PLAIT_CHECK(std::ssize(rows) <= capacity_.picked_rows);
    for (const int row : rows) PLAIT_CHECK(row >= 0 && row < body_.rows);
    ShapeClass shape = start(output_stage_, rows.size());
    shape.has_adapters = !row_adapters_.empty();
    for (auto chunk = space_.output_stage.chunks.begin(); !rows.empty(); ++chunk) {
      const size_t count = std::min<size_t>(rows.size(), space_.plan.output_stage.chunk_rows);
      StepTableWriter::write_picks(rows.first(count), chunk->staged_table.open<int>(),
                                   row_adapters_);
      rows = rows.subspan(count);
    }
    run(output_stage_, shape);
  }

  Rows read(std::string_view name) override {
    const program::Output& output = space_.program.output(name);
    const StageState& stage = is_picked(output) ? output_stage_ : body_;
    HostCopy& copy = outputs_[&output - space_.program.outputs.data()];
    const Rows rows = rows_at(copy.memory.data<float>(), output.value);
    if (copy.of_run != stage.runs)
      transfers_.download(stage.buffers, output.value, stage.rows, rows);
    copy.of_run = stage.runs;
    return rows;
  }

  Rows read_some(std::string_view name, std::span<const int> wanted) override {
    const program::Output& output = space_.program.output(name);
    const StageState& stage = is_picked(output) ? output_stage_ : body_;
    // Each row is a submission of its own.
    if (4 * std::ssize(wanted) > stage.rows) return read(name);
    HostCopy& copy = outputs_[&output - space_.program.outputs.data()];
    const Rows rows = rows_at(copy.memory.data<float>(), output.value);
    transfers_.download_some(stage.buffers, output.value, wanted, rows);
    return rows;
  }

  std::span<const TopK> top_k(std::string_view name,
                              std::span<const TopKRequest> requests) override {
    return top_k_.run(picked_value(name, requests), requests);
  }

  bool can_queue() const override { return host_op_side_bytes(space_.plan) == 0; }

  // submit() has to wait for the last body, whose table and recording it reuses. The lm_head keeps
  // the device busy meanwhile.
  std::span<const TopK> top_k_and_submit(std::string_view name,
                                         std::span<const TopKRequest> requests,
                                         const Batch& next) override {
    PLAIT_CHECK(!requests.empty());
    return top_k_.run(picked_value(name, requests), requests, [&] { submit(next); });
  }

  // This runs nothing. Software compiles a kernel only when it first runs.
  void warm_up() override {
    if (space_.queue.device().info().kind == DeviceKind::software) return;
    const int most = space_.plan.body.chunk_rows;
    const std::vector<std::vector<PageId>> pages(space_.program.cache.groups.size(),
                                                 std::vector<PageId>(ceil_div(most, kPageTokens)));
    for (int bound = 1; bound < 2 * most; bound *= 2) {
      const int rows = std::min(bound, most);
      Batch batch{.tokens = std::vector<TokenId>(rows)};
      if (capacity_.segments == 0 || rows <= capacity_.segments) {
        batch.segments.assign(rows, {0, 1, pages, kLoneState});
        capture_body(batch);
      }
      if (rows > 1 && (capacity_.context_tokens == 0 || rows <= capacity_.context_tokens)) {
        batch.segments.assign(1, {0, rows, pages, kLoneState});
        capture_body(batch);
      }
      graphs_.graph_for(space_.output_stage,
                        start(output_stage_, std::min(rows, capacity_.picked_rows)));
    }
    for (const program::Output& output : space_.program.outputs) {
      if (is_picked(output)) top_k_.warm_up(output.value);
    }
  }

  std::int64_t saved_bytes(PageKind kind) const override {
    return (kind == PageKind::kv ? space_.plan.pages : space_.plan.states).bytes_each;
  }
  void save(PageKind kind, std::span<const SavedPage> pages) override {
    page_transfers_.save(kind == PageKind::kv ? space_.pages : space_.states, pages);
  }
  void restore(PageKind kind, std::span<const SavedPage> pages) override {
    page_transfers_.restore(kind == PageKind::kv ? space_.pages : space_.states, pages);
  }

 private:
  struct StageState {
    const StageBuffers& buffers;
    int rows = 0;
    std::int64_t runs = 0;
  };

  struct HostCopy {
    explicit HostCopy(std::int64_t bytes) : memory(bytes, "outputs") {}

    Arena memory;
    std::int64_t of_run = 0;
  };

  Rows rows_at(float* data, program::ValueId id) const {
    return {data, space_.program[id].width, space_.program[id].stride()};
  }

  static ShapeClass start(StageState& stage, size_t rows) {
    stage.rows = static_cast<int>(rows);
    ++stage.runs;
    return {.rows = rows_class(stage.rows, stage.buffers.plan.chunk_rows)};
  }

  // A tower's later layers have the kernels of its first, which its first three passes reach.
  void capture_body(Batch& batch) {
    const int last = std::max(static_cast<int>(space_.program.pass_ends.size()) - 1, 0);
    for (batch.pass = 0; batch.pass <= last; ++batch.pass) {
      if (batch.pass < 3 || batch.pass == last) graphs_.graph_for(space_.body, write_tables(batch));
    }
  }

  ShapeClass write_tables(const Batch& batch) {
    ShapeClass shape = start(body_, batch.tokens.size());
    shape.has_adapters =
        space_.plan.has_adapters && std::ranges::any_of(batch.segments, [](const Segment& segment) {
          return segment.adapter != kNoAdapter;
        });
    row_adapters_.clear();
    for (const Segment& segment : batch.segments) {
      if (!shape.has_adapters) break;
      row_adapters_.insert(row_adapters_.end(), segment.token_count, segment.adapter);
    }
    shape.pass = batch.pass;
    shape.has_images =
        space_.plan.image_words > 0 && std::ranges::any_of(batch.segments, has_image);
    for (int chunk = 0; chunk * space_.plan.body.chunk_rows < body_.rows; ++chunk) {
      RowChunk& buffers = space_.body.chunks[chunk];
      tables_.write_chunk(batch, chunk, buffers.staged_table.open<int>(), shape);
      if (shape.has_images) tables_.write_images(buffers.images->open<float>());
    }
    return shape;
  }

  program::ValueId picked_value(std::string_view name,
                                std::span<const TopKRequest> requests) const {
    const program::Output& output = space_.program.output(name);
    PLAIT_CHECK(is_picked(output));
    for (const TopKRequest& each : requests)
      PLAIT_CHECK(each.row >= 0 && each.row < output_stage_.rows);
    return output.value;
  }

  void run(const StageState& stage, const ShapeClass& shape) {
    if (stage.rows == 0) return;
    for (const auto& part : graphs_.graph_for(stage.buffers, shape)) {
      std::visit(
          Overloaded{[&](const std::unique_ptr<Recording>& each) { space_.queue.submit(*each); },
                     [&](const program::Input* op) { upload_input(*op); },
                     [&](const program::AllGather* op) { all_gather(stage, *op); },
                     [&](const program::Offload* op) { offload(stage, *op); }},
          part);
    }
  }

  void upload_input(const program::Input& op) {
    const int width = space_.program[op.out].width;
    PLAIT_CHECK(std::ssize(input_) == std::int64_t{body_.rows} * width);
    transfers_.upload(input_.data(), width, body_.rows, body_.buffers, op.out);
  }

  void all_gather(const StageState& stage, const program::AllGather& op) {
    PLAIT_CHECK(capacity_.communicator != nullptr);
    const Rows in = rows_at(host_rows_.data<float>(), op.in);
    const Rows out = rows_at(in.data + host_op_side_bytes(space_.plan) / kWordBytes, op.out);
    transfers_.download(stage.buffers, op.in, stage.rows, in);
    capacity_.communicator->all_gather(op, stage.rows, in, out);
    transfers_.upload(out.data, out.stride, stage.rows, stage.buffers, op.out);
  }

  void offload(const StageState& stage, const program::Offload& op) {
    PLAIT_CHECK(capacity_.offloader != nullptr);
    const Rows in = rows_at(host_rows_.data<float>(), op.in);
    transfers_.download(stage.buffers, op.in, stage.rows, in);
    const Rows out = capacity_.offloader->run(op, stage.rows, in);
    transfers_.upload(out.data, out.stride, stage.rows, stage.buffers, op.out);
  }

  Capacity capacity_;
  Workspace space_;
  GraphCache graphs_;
  StepTableWriter tables_;
  Transfers transfers_;
  PageTransfers page_transfers_;
  TopKRunner top_k_;
  Arena host_rows_;
  std::deque<HostCopy> outputs_;
  StageState body_;
  StageState output_stage_;
  std::span<const float> input_;
  std::vector<int> row_adapters_;  // It is empty unless a row of the last batch has an adapter.
};

class GpuBackend final : public Backend {
 public:
  GpuBackend(std::shared_ptr<Device> device, ThreadPool& pool)
      : device_(std::move(device)), pool_(pool) {}

  std::string description() const override {
    return fmt::format("{}, {}", device_->info().name, device_->info().driver);
  }

  Roofline measure_roofline(std::int64_t spare_bytes) override {
    return gpu::measure_roofline(*device_, spare_bytes);
  }

  Footprint footprint(const program::Program& program, const Capacity& capacity) const override {
    const std::int64_t limit = device_->info().max_buffer_bytes;
    Footprint sum = GpuExecutor::footprint(program, capacity, limit);
    sum.weights_bytes = WeightPlacement(program, preferred_buffer_bytes(device_->info())).bytes();
    return sum;
  }

  std::shared_ptr<const Weights> load(const program::Program& program,
                                      const program::WeightSource& source,
                                      const LoadOptions& options) override {
    return std::make_shared<GpuWeights>(device_, program, source, pool_, options);
  }

  std::unique_ptr<Executor> bind(const program::Program& program,
                                 std::shared_ptr<const Weights> weights,
                                 const Capacity& capacity) override {
    auto own = std::dynamic_pointer_cast<const GpuWeights>(weights);
    PLAIT_CHECK(own != nullptr);
    return std::make_unique<GpuExecutor>(device_, program, std::move(own), capacity, work_rates());
  }

 private:
  // The self-check is the first to bind, so this runs before a model fills the memory. The rates
  // only decide where submissions end, which changes no result. Software has no watchdog.
  const WorkRates& work_rates() {
    if (!rates_) {
      rates_ =
          device_->info().kind == DeviceKind::software ? WorkRates{} : measure_work_rates(*device_);
    }
    return *rates_;
  }

  std::shared_ptr<Device> device_;
  ThreadPool& pool_;
  std::optional<WorkRates> rates_;
};

}  // namespace
}  // namespace gpu

std::unique_ptr<Backend> make_gpu_backend(std::shared_ptr<gpu::Device> device, ThreadPool& pool) {
  return std::make_unique<gpu::GpuBackend>(std::move(device), pool);
}

}  // namespace plait::backend
