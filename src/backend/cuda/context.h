// A reference to a GPU's primary context, which other CUDA libraries in the process use too.
#pragma once
#include <functional>

#include "backend/cuda/api.h"
#include "backend/gpu/driver_rules.h"

namespace plait::backend::cuda {

// Destroys one of a context's objects, which must be idle by then.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

class Context {
 public:
  // Makes the context this thread's for a while, and then gives back the one that it had.
  class Scope {
   public:
    explicit Scope(const Context& context) : cu_(context.cu) {
      is_pushed_ = cu_.cuCtxPushCurrent(context.handle_) == CUDA_SUCCESS;
    }
    ~Scope() {
      CUcontext popped = nullptr;
      if (is_pushed_) cu_.cuCtxPopCurrent(&popped);
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    const Api& cu_;
    bool is_pushed_;  // If it is not, the calls in the scope fail and say why.
  };

  Context(Api api, CUdevice device, const std::string& name)
      : cu(std::move(api)), health(name), device_(device) {
    cu.require(cu.cuDevicePrimaryCtxRetain(&handle_, device), "open " + name);
  }
  ~Context() {
    if (!health.is_hung()) cu.cuDevicePrimaryCtxRelease(device_);
  }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  CUcontext handle() const { return handle_; }

  // `destroy` takes the handle.
  template <class Handle, class Destroy>
  Owned<Handle> own(Handle handle, Destroy destroy) {
    return {handle, [this, destroy](Handle owned) {
              if (health.is_hung()) return;
              const Scope scope(*this);
              destroy(owned);
            }};
  }

  const Api cu;
  gpu::Health health;

 private:
  CUdevice device_;
  CUcontext handle_ = nullptr;
};

}  // namespace plait::backend::cuda
