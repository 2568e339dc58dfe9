// What only the JavaScript around the module knows of the machine.
#pragma once
#include <cstdint>

namespace plait {

struct Host {
  int threads;                // This counts the calling thread, and the workers that are ready.
  std::int64_t memory_bytes;  // The WebAssembly.Memory may grow this large.
};

// Until it is called, they are the machine's cores and the most that the module was linked for.
void set_host(const Host& host);

}  // namespace plait
