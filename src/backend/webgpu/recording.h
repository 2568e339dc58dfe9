// Turns commands into the steps of api.h, with their bind groups made.
#pragma once
#include "backend/webgpu/context.h"

namespace plait::backend::webgpu {

class Recording final : public gpu::Recording {
 public:
  // It does not wait for pipelines, so those of many recordings compile at once.
  Recording(Context& context, std::span<const gpu::Command> commands);

  int id() const { return handle_.id(); }

 private:
  std::vector<std::unique_ptr<Buffer>> temporaries_;
  Handle handle_;
};

}  // namespace plait::backend::webgpu
