// Turns dispatches into recordings, with the barriers that their bindings call for.
#pragma once
#include <vector>

#include "backend/gpu/driver.h"

namespace plait::backend::gpu {

using Recordings = std::vector<std::unique_ptr<Recording>>;

struct Launch {
  std::string_view kernel;
  std::vector<std::uint32_t> constants;
  std::vector<Range> reads;  // Kernels number these first, then the writes.
  std::vector<Range> writes;
  std::vector<std::byte> parameters;
  std::array<int, 3> groups;
  double multiply_adds = 0;  // It is set only where the work is large enough to matter.
};

class CommandWriter {
 public:
  explicit CommandWriter(Device& device) : device_(device) {}

  void add(Launch launch);

  // Returns all that was added since the last call. That is one recording, unless it would run long
  // enough for the system's watchdog to reset the GPU.
  Recordings take();

 private:
  void end_recording();

  Device& device_;
  Recordings recordings_;
  std::vector<Command> commands_;
  std::vector<Range> read_;  // These two hold the ranges since the last barrier.
  std::vector<Range> written_;
  double multiply_adds_ = 0;
};

}  // namespace plait::backend::gpu
