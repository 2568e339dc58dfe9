// Loads each kernel's binary when it is first needed, and picks its variant.
#pragma once
#include <map>

#include "backend/cuda/context.h"

namespace plait::backend::cuda {

class Modules {
 public:
  explicit Modules(Context& context) : context_(context) {}

  CUfunction function_for(const gpu::Dispatch& dispatch);  // Call it within a Context::Scope.

 private:
  Context& context_;
  std::map<std::string_view, Owned<CUmodule>> loaded_;
  std::map<CUfunction, int> shared_bytes_;  // The dynamic shared memory that each may take.
};

}  // namespace plait::backend::cuda
