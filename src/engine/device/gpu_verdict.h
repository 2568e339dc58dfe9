// What probing a GPU showed. It is kept on disk, because timings vary, and a choice of device that
// varied with them would change the tokens between starts.
#pragma once
#include "engine/device/gpu_probe.h"

namespace plait::engine {

struct Verdict {
  double speedup = 0;  // Over the CPU. It is 0 if no kernels work.
  backend::gpu::Features features = backend::gpu::Features::baseline;  // The best that work.
  std::string fault;                                                   // Why better ones do not.
  std::filesystem::path file;  // Where it is kept, if it is.
};

// Gives the kept verdict for this device, driver, CPU and version of plait, or else probes. A cache
// that is damaged or cannot be written is only a miss.
Verdict judge_gpu(const Gpus& gpus, const Gpus::Driver& driver, int index,
                  const backend::gpu::DeviceInfo& info, const CpuSide& cpu);

}  // namespace plait::engine
