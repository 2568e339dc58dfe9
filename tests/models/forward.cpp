#include "forward.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "backend/cpu/cpu_backend.h"
#include "backend/gpu/driver.h"
#include "backend/gpu/gpu_backend.h"
#include "formats/weights.h"
#include "program/compile.h"

namespace plait::test {
namespace {

// All tests use one device, since a new one compiles every kernel again.
struct SharedGpu final : testing::Environment {
  void TearDown() override { device.reset(); }

  std::shared_ptr<backend::gpu::Device> device;
};
SharedGpu* const shared_gpu = static_cast<SharedGpu*>(AddGlobalTestEnvironment(new SharedGpu));

}  // namespace

std::string test_device() {
  const char* named = std::getenv("PLAIT_TEST_DEVICE");
  return named != nullptr ? named : "cpu";
}

std::unique_ptr<backend::Backend> make_test_backend(ThreadPool& pool) {
  const std::string name = test_device();
  if (name == "cpu") return backend::make_cpu_backend(pool);
  if (shared_gpu->device) return backend::make_gpu_backend(shared_gpu->device, pool);
  const auto driver = name.starts_with("cuda") ? backend::gpu::make_cuda_driver()
                                               : backend::gpu::make_vulkan_driver();
  const size_t colon = name.find(':');
  const int index = colon == std::string::npos ? 0 : std::stoi(name.substr(colon + 1));
  shared_gpu->device = driver->open(index);
  return backend::make_gpu_backend(shared_gpu->device, pool);
}

FloatRows forward(backend::Backend& backend, const models::Model& model,
                  const formats::ModelFiles& weights, std::span<const TokenId> tokens,
                  std::span<const int> positions, std::string_view output) {
  return forward(backend, model, formats::open_checkpoint(weights), tokens, positions, output);
}

FloatRows forward(backend::Backend& backend, const models::Model& model,
                  const formats::Checkpoint& weights, std::span<const TokenId> tokens,
                  std::span<const int> positions, std::string_view output, size_t max_tokens) {
  constexpr int kChunkTokens = 100;
  const program::Program program = program::compile(model.program);
  const auto source = formats::make_weight_source(weights, program);

  const bool long_rope = program.cache.uses_long_rope(static_cast<int>(tokens.size()));
  const auto token_count = static_cast<int>(std::min(tokens.size(), max_tokens));
  std::vector<std::vector<PageId>> page_tables(program.cache.groups.size());
  int pages = 0;
  for (std::vector<PageId>& table : page_tables) {
    table.resize(ceil_div(token_count, kPageTokens));
    std::iota(table.begin(), table.end(), pages);
    pages += static_cast<int>(table.size());
  }
  const auto executor = backend.bind(program, backend.load(program, *source, {}),
                                     {kChunkTokens, 1, pages, backend::CacheType::f32});

  const bool picked = program.output(output).rows == program::Output::Rows::picked;
  FloatRows rows;
  for (int first = 0; first < token_count; first += kChunkTokens) {
    const int count = std::min(kChunkTokens, token_count - first);
    const auto chunk = tokens.subspan(first, count);
    const backend::Batch batch{{chunk.begin(), chunk.end()},
                               {{first, count, page_tables, backend::kLoneState, long_rope}}};
    executor->submit(batch);
    executor->wait();
    while (rows.size() < positions.size() && positions[rows.size()] < first + count) {
      const int row = positions[rows.size()] - first;
      if (picked) executor->pick({&row, 1});
      const std::span<float> values = executor->read(output)[picked ? 0 : row];
      rows.emplace_back(values.begin(), values.end());
    }
  }
  return rows;
}

}  // namespace plait::test
