// The child process that probes stand-in GPUs. Its first argument names them, for gpus_named().
#include "engine/device/gpu_probe.h"
#include "engine/stand_in_gpu.h"

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const std::vector<std::string> arguments(argv + 2, argv + argc);
  plait::engine::serve_gpu_probe(arguments, [&] { return plait::test::gpus_named(argv[1]); });
  return 2;
}
