// GPUs that are the CPU back end underneath, so that all around them can be tested bit for bit.
#pragma once
#include <climits>
#include <memory>
#include <string>
#include <vector>

#include "engine/device/gpu_choice.h"

namespace plait::test {

struct StandInCard {
  enum class Fault {
    none,
    wrong_best_kernels,
    wrong_kernels,
    wrong_top_k,
    wrong_wide_matmuls,
    gemm_rounds_differently,
    gemv_of_4_rounds_differently,
    flash_decoding_rounds_differently,
    lost,
    refuses_wide_heads,
    crashes,
    crashes_at_best,
    crashes_listing,
    hangs
  };

  backend::gpu::DeviceInfo info;
  Fault fault = Fault::none;
  int max_pages = INT_MAX;
  // With wrong_best_kernels, the levels up to this one work.
  backend::gpu::Features sound_features = backend::gpu::Features::baseline;
  backend::gpu::Features min_features = backend::gpu::Features::baseline;  // CUDA's is higher.
  double speedup = 10;  // It is the claimed speed over the CPU's.
};

// Makes a discrete card whose memory is all free.
StandInCard card(const std::string& name, std::int64_t bytes);

engine::Gpus stand_in_gpus(std::vector<StandInCard> cuda, std::vector<StandInCard> vulkan);

// Makes a Vulkan card of 1,000 bytes for each word, so that a child process can make the same.
engine::Gpus gpus_named(const std::string& words);

struct LogitTraffic {
  int top_k_lists = 0;
  int row_reads = 0;
  int submissions = 0;
  int drawn_steps = 0;  // These were submitted with tokens that the device drew.
};

// Counts in `traffic`, if there is one, how logits leave it.
std::unique_ptr<backend::Backend> make_stand_in_gpu(ThreadPool& pool, const StandInCard& card = {},
                                                    LogitTraffic* traffic = nullptr);

}  // namespace plait::test
