// Turns dispatches into recordings, with the barriers that their bindings call for.
#pragma once
#include <vector>

#include "backend/gpu/driver.h"
#include "backend/gpu/work_rates.h"

namespace plait::backend::gpu {

using Recordings = std::vector<std::unique_ptr<Recording>>;

struct Launch {
  std::string_view kernel;
  std::vector<std::uint32_t> constants;
  std::vector<Range> reads;  // Kernels number these first, then the writes.
  std::vector<Range> writes;
  std::vector<std::byte> parameters;
  std::array<int, 3> groups;
  // The launch takes about as long as a GEMM of this size. Small launches leave it at 0.
  double multiply_adds = 0;
  bool is_float = true;         // That GEMM has float weights.
  int threads = kGroupThreads;  // These two are as in Dispatch.
  int shared_bytes = 0;
};

class CommandWriter {
 public:
  explicit CommandWriter(Device& device, const WorkRates& rates = {})
      : device_(device), rates_(rates) {}

  void add(Launch launch);

  // Returns all that was added since the last call. That is one recording, unless it would run long
  // enough for the system's watchdog to reset the GPU.
  Recordings take();

 private:
  void end_recording();

  Device& device_;
  WorkRates rates_;
  Recordings recordings_;
  std::vector<Command> commands_;
  std::vector<Range> read_;  // These two hold the ranges since the last barrier.
  std::vector<Range> written_;
  double seconds_ = 0;
};

}  // namespace plait::backend::gpu
