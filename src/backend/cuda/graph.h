// A recording: a graph in which each command follows all that came before the last barrier.
#pragma once
#include "backend/cuda/modules.h"

namespace plait::backend::cuda {

class Graph final : public gpu::Recording {
 public:
  // Its destructor waits for `device`.
  Graph(Context& context, gpu::Device& device, Modules& modules,
        std::span<const gpu::Command> commands);
  ~Graph() override;

  CUgraphExec handle() const { return executable_.get(); }

 private:
  Context& context_;
  gpu::Device& device_;
  Owned<CUgraphExec> executable_;
};

}  // namespace plait::backend::cuda
