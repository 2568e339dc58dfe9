// The GPU back end on whatever device is present, with Vulkan's validation on.
#include <gmock/gmock.h>

#include <climits>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>
#include <valarray>

#include "backend/cases.h"
#include "backend/gpu/captured_graph.h"
#include "backend/gpu/checks.h"
#include "backend/gpu/devices.h"
#include "backend/gpu/gpu_backend.h"
#include "backend/gpu/panel_layout.h"
#include "backend/ranks/shard_backend.h"
#include "backend/reference/reference_backend.h"
#include "backend/rig.h"
#include "base/error.h"
#include "program/builder.h"
#include "program/compile.h"
#include "program/split_passes.h"
#include "support/thread_ranks.h"

namespace plait::backend {
namespace {

// PLAIT_TEST_GPU_CHECKS is "quick" (the default), "all", or a part of the names of those to run.
void expect_gpu_checks_pass(const TestDevice& opened) {
  const char* named = std::getenv("PLAIT_TEST_GPU_CHECKS");
  const std::string_view wanted = named != nullptr ? named : "quick";
  int run = 0;
  const bool has_small_buffers = opened.device->info().max_buffer_bytes <= kSmallBufferBytes;
  ThreadPool pool(2);
  const auto backend = make_gpu_backend(opened.device, pool);
  for (const GpuCheck& check : gpu_checks()) {
    const bool is_wanted = wanted == "quick"
                               ? check.is_quick
                               : wanted == "all" || check.name.find(wanted) != std::string::npos;
    if (is_wanted && (check.fits_small_buffers || !has_small_buffers)) {
      EXPECT_EQ(check.run(*backend), "") << check.name;
      ++run;
    }
  }
  EXPECT_GT(run, 0) << "No check is named " << wanted;
}

TEST(GpuKernels, PassTheChecks) {
  const TestDevice opened = open_test_device();
  SKIP_WITHOUT_GPU(opened);
  RecordProperty("subgroup_size", opened.device->info().subgroup_size);
  expect_gpu_checks_pass(opened);
}

// One rank has the device, and the other the reference.
TEST(GpuKernels, RunTheirShardOfAProgram) {
  const TestDevice opened = open_test_device();
  SKIP_WITHOUT_GPU(opened);
  const program::Program compiled = program::compile(expert_cases().front().recorded);
  const auto expected = Rig(*make_reference_backend(), compiled, RandomWeights()).step({{0, 3}});
  const auto errors = test::ThreadRanks(2).run([&](Transport& transport) {
    ThreadPool pool(1);
    ShardBackend shard(
        transport.rank() == 1 ? make_gpu_backend(opened.device, pool) : make_reference_backend(),
        transport, pool);
    const auto results = Rig(shard, compiled, RandomWeights()).step({{0, 3}});
    if (transport.rank() == 0) {
      EXPECT_THAT(results, testing::Pointwise(testing::FloatNear(1e-2), expected));
    }
  });
  EXPECT_THAT(errors, testing::Each(""));
}

TEST(GpuWeights, EveryFormatKeepsItsSize) {
  // These are the bytes that GGUF takes for 256 weights, in the order of program::Lattice.
  constexpr int kGgufBytes[] = {0, 66, 74, 82, 98, 110, 50, 56, 54};
  for (Case each : matmul_cases()) {
    program::Weight& matrix = each.recorded.weights[0];
    matrix.rows = matrix.columns = 2048;
    const std::int64_t stored = matrix.format.is_lattice()
                                    ? 2048 * 8 * kGgufBytes[static_cast<int>(matrix.format.lattice)]
                                    : matrix.bytes();
    const std::int64_t placed = gpu::WeightPlacement(each.recorded, kGiB).bytes();
    EXPECT_LE(placed, stored * (matrix.format.is_lattice() ? 106 : 100) / 100) << each.name;
  }
}

TEST(GpuWeights, AFormatWithoutKernelsIsAnError) {
  program::Weight matrix = matmul_cases().front().recorded.weights[0];
  matrix.format = {.bits = 7};
  EXPECT_THAT([&] { return gpu::PanelLayout(matrix); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("have 7 bits")));
}

// Runs nothing, and keeps count.
class CountingDevice final : public gpu::Device {
 public:
  explicit CountingDevice(std::int64_t max_buffer_bytes)
      : info_{.max_buffer_bytes = max_buffer_bytes} {}

  const gpu::DeviceInfo& info() const override { return info_; }

  std::unique_ptr<gpu::Buffer> allocate(std::int64_t bytes, gpu::Memory memory,
                                        std::string_view /*purpose*/) override {
    EXPECT_GT(bytes, 0);
    EXPECT_LE(bytes, info_.max_buffer_bytes);
    ++allocations;
    return std::make_unique<Counted>(bytes,
                                     memory == gpu::Memory::device ? device_bytes : host_bytes,
                                     memory != gpu::Memory::device);
  }

  std::unique_ptr<gpu::Recording> record(std::span<const gpu::Command> commands) override {
    if (live_recordings >= max_recordings) fail("Out of memory for recordings.");
    ++recordings;
    std::int64_t filled = 0;
    for (const gpu::Command& command : commands) {
      if (const auto* fill = std::get_if<gpu::Fill>(&command)) filled += fill->range.bytes;
      if (std::holds_alternative<gpu::Barrier>(command)) ++barriers;
      if (const auto* dispatch = std::get_if<gpu::Dispatch>(&command))
        kernels.push_back(dispatch->kernel);
    }
    if (filled > 0) fills.push_back(filled);
    return std::make_unique<Live>(live_recordings);
  }

  void submit(const gpu::Recording& /*recording*/) override {
    ++submissions;
    is_busy_ = true;
  }
  void wait() override { waits += std::exchange(is_busy_, false) ? 1 : 0; }
  void wait_for_all_but(int latest) override { left_running.push_back(latest); }

  std::int64_t device_bytes = 0;
  std::int64_t host_bytes = 0;
  int allocations = 0;
  int recordings = 0;
  int live_recordings = 0;
  int max_recordings = INT_MAX;
  int barriers = 0;
  std::vector<std::string_view> kernels;
  int submissions = 0;
  int waits = 0;
  std::vector<int> left_running;    // Each wait for a part left this many submissions.
  std::vector<std::int64_t> fills;  // These are the bytes of each recording that fills any.

 private:
  class Live final : public gpu::Recording {
   public:
    explicit Live(int& count) : count_(count) { ++count_; }
    ~Live() override { --count_; }

   private:
    int& count_;
  };

  class Counted final : public gpu::Buffer {
   public:
    Counted(std::int64_t bytes, std::int64_t& total, bool is_mapped)
        : bytes_(bytes), total_(total), memory_(is_mapped ? bytes : 0) {
      total_ += bytes_;
    }
    ~Counted() override { total_ -= bytes_; }

    std::int64_t bytes() const override { return bytes_; }
    std::byte* host() const override { return memory_.data(); }

   private:
    std::int64_t bytes_;
    std::int64_t& total_;
    mutable std::vector<std::byte> memory_;
  };

  gpu::DeviceInfo info_;
  bool is_busy_ = false;
};

program::Program llama_layers(int layers) {
  program::Builder b;
  program::ValueId x = b.embed_tokens({"table"}, 900, 64);
  for (int layer = 0; layer < layers; ++layer) {
    const auto named = [&](const char* name) {
      return program::Tensor{name + std::to_string(layer)};
    };
    const auto normed = b.rms_norm(x, named("first norm"), 1e-5F);
    const auto query = b.linear(normed, 64, named("q"));
    const auto key = b.linear(normed, 32, named("k"));
    const auto value = b.linear(normed, 32, named("v"));
    x = b.add(x, b.linear(b.attention(query, key, value, {4, 2, 16, 0.25F}), 64, named("o")));
    const auto again = b.rms_norm(x, named("second norm"), 1e-5F);
    const auto gate = b.activate(b.linear(again, 128, named("gate")), program::Activation::silu);
    x = b.add(x, b.linear(b.multiply(gate, b.linear(again, 128, named("up"))), 64, named("down")));
  }
  b.output("out", x, program::Output::Rows::every_token);
  program::Program recorded = std::move(b).finish();
  for (program::Weight& weight : recorded.weights) {
    if (weight.role != program::Weight::Role::vector) weight.format = program::kQ8;
  }
  return program::compile(std::move(recorded));
}

TEST(GpuExecutor, TakesExactlyItsFootprintInBuffersThatTheDeviceAllows) {
  std::vector<program::Program> programs = {llama_layers(2)};
  for (const Case& each :
       {expert_cases().back(), recurrent_cases()[1], recurrent_cases()[4], whole_images_case()}) {
    programs.push_back(program::compile(each.recorded));
  }
  programs.push_back(program::split_passes(program::compile(tower_case(program::kQ8).recorded)));
  ThreadPool pool(1);
  for (const std::int64_t limit : {kSmallBufferBytes, kGiB}) {
    for (const program::Program& program : programs) {
      const auto device = std::make_shared<CountingDevice>(limit);
      const auto backend = make_gpu_backend(device, pool);
      const Capacity capacity{.step_tokens = 700, .picked_rows = 9, .pages = 40, .states = 12};
      const Footprint planned = backend->footprint(program, capacity);
      EXPECT_EQ(device->allocations, 0);

      const auto weights = backend->load(program, RandomWeights(), {});
      EXPECT_EQ(device->device_bytes, planned.weights_bytes);
      const auto executor = backend->bind(program, weights, capacity);
      EXPECT_EQ(device->device_bytes, planned.weights_bytes + planned.buffers_bytes +
                                          40 * planned.page_bytes + 12 * planned.state_bytes);
      // The rest is the output's rows, which are in ordinary memory.
      const program::Output& out = program.outputs[0];
      const int rows = out.rows == program::Output::Rows::picked ? 9 : 700;
      EXPECT_EQ(device->host_bytes, planned.staging_bytes - 4 * rows * program[out.value].stride());
    }
  }
}

TEST(GpuExecutor, AWarmUpReachesEveryKernelOfATower) {
  const auto device = std::make_shared<CountingDevice>(kGiB);
  ThreadPool pool(1);
  const auto backend = make_gpu_backend(device, pool);
  const auto tower = program::split_passes(program::compile(tower_case(program::kQ8).recorded));
  backend->bind(tower, backend->load(tower, RandomWeights(), {}), {64, 0, 9})->warm_up();
  const std::set warmed(device->kernels.begin(), device->kernels.end());
  device->kernels.clear();
  run_in_passes(*backend, tower, 64);
  for (const std::string_view kernel : device->kernels) {
    EXPECT_TRUE(warmed.contains(kernel)) << kernel;
  }
}

class GpuDecoding : public testing::Test {
 protected:
  void bind(int layers) {
    const program::Program program = llama_layers(layers);
    executor_ = backend_->bind(program, backend_->load(program, RandomWeights(), {}), {64, 4, 8});
  }

  void step(int position, int tokens) {
    const Batch batch{std::vector<TokenId>(tokens), {{position, tokens, tables_}}};
    executor_->submit(batch);
    executor_->wait();
  }

  std::shared_ptr<CountingDevice> device_ = std::make_shared<CountingDevice>(kGiB);
  ThreadPool pool_{1};
  std::unique_ptr<Backend> backend_ = make_gpu_backend(device_, pool_);
  std::unique_ptr<Executor> executor_;
  std::vector<std::vector<PageId>> tables_ = {{0, 1, 2, 3, 4, 5, 6, 7}};
};

TEST_F(GpuDecoding, AStepOfAKnownShapeIsOneSubmissionAndOneWait) {
  bind(3);
  step(0, 7);
  device_->allocations = device_->recordings = device_->submissions = device_->waits = 0;
  for (int position = 7; position < 107; position += 5) step(position, 5);
  EXPECT_EQ(device_->allocations, 0);
  EXPECT_EQ(device_->recordings, 0);
  EXPECT_EQ(device_->submissions, 20);
  EXPECT_EQ(device_->waits, 20);
}

TEST_F(GpuDecoding, TheOutputStageAndTopKFollowTheBodyWithNoWaitBetween) {
  program::Builder b;
  const auto logits = b.linear(b.embed_tokens({"table"}, 900, 64), 900, {"head"});
  b.output(std::string(program::kLogits), logits, program::Output::Rows::picked);
  const program::Program program = program::compile(std::move(b).finish());
  executor_ = backend_->bind(program, backend_->load(program, RandomWeights(), {}), {64, 4, 8});
  device_->submissions = device_->waits = 0;
  for (int position = 0; position < 10; ++position) {
    const Batch batch{{0}, {{position, 1}}};
    executor_->submit(batch);
    executor_->pick(std::array{0});
    executor_->top_k(program::kLogits, std::array{TopKRequest{0, 900, 1, 1}});
    executor_->wait();
  }
  EXPECT_EQ(device_->submissions, 30);
  EXPECT_EQ(device_->waits, 10);
}

TEST_F(GpuDecoding, QueuedStepsNeverLeaveTheDeviceWithoutWorkNorRecordAfterAWarmUp) {
  program::Builder b;
  const auto logits = b.linear(b.embed_tokens({"table"}, 900, 64), 900, {"head"});
  b.output(std::string(program::kLogits), logits, program::Output::Rows::picked);
  const program::Program program = program::compile(std::move(b).finish());
  executor_ = backend_->bind(program, backend_->load(program, RandomWeights(), {}), {64, 4, 8});
  executor_->warm_up();
  device_->recordings = device_->waits = 0;
  executor_->submit({{0, 0, 0}, {{0, 3}}});
  for (int position = 3; position < 6; ++position) {
    executor_->pick(std::array{0});
    executor_->top_k_and_submit(program::kLogits, std::array{TopKRequest{0, 900, 1, 1}},
                                {{drawn_token(0)}, {{position, 1}}});
  }
  EXPECT_EQ(device_->recordings, 0);
  EXPECT_EQ(device_->waits, 0);
  // The output stage and top-k run while the next body is submitted, and that while the host
  // samples.
  EXPECT_THAT(device_->left_running, testing::ElementsAre(2, 1, 2, 1, 2, 1));
}

TEST_F(GpuDecoding, KeptRecordingsGiveWayWhenTheDriverHasNoRoomForAnother) {
  bind(1);
  device_->max_recordings = 2;
  device_->submissions = 0;
  for (const int tokens : {1, 2, 4, 8, 16, 1}) step(0, tokens);
  EXPECT_EQ(device_->submissions, 6);

  device_->max_recordings = 0;
  EXPECT_THROW(step(0, 32), Error);
  device_->max_recordings = 1;
  EXPECT_NO_THROW(step(0, 32));
}

// Norms, quantization, the gate and the residuals take no kernel of their own. The queries, keys
// and values are made side by side, so a layer's six matmuls are four stages.
TEST_F(GpuDecoding, ALayerIsFourStagesOfMatMulsAndItsAttention) {
  for (const int tokens : {1, 32}) {
    const auto counts_for = [&](int layers) {
      bind(layers);
      device_->barriers = 0;
      device_->kernels.clear();
      step(0, tokens);
      const auto is_matmul = [](std::string_view kernel) { return kernel.starts_with("gem"); };
      return std::valarray<std::ptrdiff_t>{device_->barriers, std::ssize(device_->kernels),
                                           std::ranges::count_if(device_->kernels, is_matmul)};
    };
    const std::valarray<std::ptrdiff_t> two = counts_for(2);
    const std::valarray<std::ptrdiff_t> layer = counts_for(3) - two;
    EXPECT_EQ(layer[0], 7) << "stages";
    EXPECT_EQ(layer[1], 9) << "dispatches";
    EXPECT_EQ(layer[2], 6) << "matmuls";
  }
}

// Its clock advances as if GEMMs ran at the given rates, after 50 microseconds for a submission.
class SimulatedDevice final : public gpu::Device {
 public:
  explicit SimulatedDevice(const gpu::WorkRates& rates) : rates_(rates) {}

  const gpu::DeviceInfo& info() const override { return memory_.info(); }
  std::unique_ptr<gpu::Buffer> allocate(std::int64_t bytes, gpu::Memory memory,
                                        std::string_view purpose) override {
    return memory_.allocate(bytes, memory, purpose);
  }
  std::unique_ptr<gpu::Recording> record(std::span<const gpu::Command> commands) override {
    auto timed = std::make_unique<Timed>();
    for (const gpu::Command& command : commands) {
      const auto* dispatch = std::get_if<gpu::Dispatch>(&command);
      if (dispatch == nullptr || dispatch->kernel != "gemm") continue;
      gpu::MatMulParameters fields{};
      std::memcpy(&fields, dispatch->parameters.data(), sizeof fields);
      timed->seconds += 1.0 * dispatch->constants[3] * dispatch->groups[0] * fields.columns *
                        fields.blocks * 32 /
                        (dispatch->constants[0] >= 16 ? rates_.floats : rates_.integer);
    }
    longest = std::max(longest, timed->seconds);
    return timed;
  }
  void submit(const gpu::Recording& recording) override {
    now += std::chrono::round<std::chrono::nanoseconds>(
        std::chrono::duration<double>(static_cast<const Timed&>(recording).seconds));
  }
  void wait() override {}

  std::chrono::steady_clock::time_point now;
  double longest = 0;  // This is in seconds, of any recording.

 private:
  struct Timed final : gpu::Recording {
    double seconds = 50e-6;
  };

  CountingDevice memory_{kGiB};
  gpu::WorkRates rates_;
};

size_t submissions_of_512_rows(const std::shared_ptr<gpu::Device>& device,
                               const program::Program& program, const gpu::WorkRates& rates) {
  ThreadPool pool(1);
  const auto weights = std::make_shared<gpu::GpuWeights>(device, program, RandomWeights(), pool,
                                                         Backend::LoadOptions());
  const gpu::Workspace space(device, program, weights, {512, 1, 32}, rates);
  return gpu::capture_graph(space, space.body, {.rows = 512}).size();
}

program::Program chain_of_matmuls(const program::WeightFormat& format) {
  program::Builder b;
  program::ValueId x = b.embed_tokens({"table"}, 32, 128);
  for (int layer = 0; layer < 100; ++layer) x = b.linear(x, 128, {"shared"});
  b.output("out", x, program::Output::Rows::every_token);
  program::Program recorded = std::move(b).finish();
  recorded.weights.back().format = format;
  return program::compile(std::move(recorded));
}

TEST(GpuWatchdog, TheRatesOfSlowAndFastGpusAreMeasuredInShortSubmissions) {
  for (const gpu::WorkRates real : {gpu::WorkRates{1e9, 2e8}, {1.7e11, 4e11}, {6e13, 1e13}}) {
    SimulatedDevice device(real);
    const gpu::WorkRates found = gpu::measure_work_rates(device, [&] { return device.now; });
    EXPECT_NEAR(found.integer / real.integer, 0.95, 0.05);
    EXPECT_NEAR(found.floats / real.floats, 0.95, 0.05);
    EXPECT_LT(device.longest, 0.1);
  }
}

TEST(GpuWatchdog, TheMeasurementRunsOnADevice) {
  const TestDevice opened = open_test_device();
  SKIP_WITHOUT_GPU(opened);
  const gpu::WorkRates rates = gpu::measure_work_rates(*opened.device);
  for (const double rate : {rates.integer, rates.floats})
    EXPECT_TRUE(rate > 0 && std::isfinite(rate));
}

TEST(GpuWatchdog, ASubmissionHoldsATenthOfASecondAtTheRateOfItsWeights) {
  // A matmul has 512 * 128 * 128 multiply-adds, so 23 fit as integers, and 5 as floats.
  constexpr gpu::WorkRates kRates{2e9, 5e8};
  for (const auto& [format, submissions] : {std::pair{program::kQ4, 5}, {program::kF16, 20}}) {
    const auto device = std::make_shared<SimulatedDevice>(kRates);
    EXPECT_EQ(submissions_of_512_rows(device, chain_of_matmuls(format), kRates), submissions);
    EXPECT_NEAR(device->longest, 0.09, 0.01);
  }
}

TEST(GpuWatchdog, TheDeltaRuleCountsAsWork) {
  program::Builder b;
  program::ValueId x = b.embed_tokens({"table"}, 32, 128);
  const program::ValueId rate = b.embed_tokens({"rate"}, 32, 1);
  for (int layer = 0; layer < 6; ++layer)
    x = b.delta_rule(x, x, x, rate, rate, {"log rate"}, {1, 1, 128, 128});
  b.output("out", x, program::Output::Rows::every_token);
  const program::Program program = program::compile(std::move(b).finish());
  const auto device = std::make_shared<CountingDevice>(kGiB);
  EXPECT_EQ(submissions_of_512_rows(device, program, {.floats = 1e12}), 1);
  EXPECT_EQ(submissions_of_512_rows(device, program, {.floats = 3e9}), 6);
}

TEST(GpuWatchdog, ALargeCacheIsZeroedInManySubmissions) {
  const auto device = std::make_shared<CountingDevice>(kGiB);
  gpu::Queue queue(device);
  const gpu::Pool pool(queue, gpu::PoolPlan({{3, kMiB}, {3, kMiB}}, 100, kGiB), "the KV cache");
  EXPECT_THAT(device->fills, testing::ElementsAre(256 * kMiB, 256 * kMiB, 88 * kMiB));
}

TEST(GpuExecutor, SaysWhatItCannotSplit) {
  ThreadPool pool(1);
  const auto backend = make_gpu_backend(std::make_shared<CountingDevice>(kSmallBufferBytes), pool);
  const program::Program program = llama_layers(1);
  const auto weights = backend->load(program, RandomWeights(), {});
  // A head's keys and values take 1 KiB of a page.
  EXPECT_EQ(backend->footprint(program, {8, 1, 1}).max_pages, 64);
  EXPECT_NO_THROW(backend->bind(program, weights, {8, 1, 64}));
  EXPECT_THAT(
      [&] {
        backend->bind(program, weights, {8, 1, 65});
      },
      testing::ThrowsMessage<Error>(testing::HasSubstr("allow 64 entries in the KV cache")));

  program::Builder b;
  b.output("out", b.linear(b.input(600), 8, {"wide"}));
  const program::Program wide = program::compile(std::move(b).finish());
  EXPECT_THAT(
      [&] {
        backend->footprint(wide, {8, 1, 1});
      },
      testing::ThrowsMessage<Error>(testing::HasSubstr("one panel of wide takes 76")));
}

}  // namespace
}  // namespace plait::backend
