// A buffer in the GPU's memory, or in main memory that is pinned and mapped for the GPU.
#pragma once
#include "backend/cuda/context.h"

namespace plait::backend::cuda {

class Allocation final : public gpu::Buffer {
 public:
  // Its destructor waits for `device`.
  Allocation(Context& context, gpu::Device& device, std::int64_t bytes, gpu::Memory memory,
             std::string_view purpose);
  ~Allocation() override;

  std::int64_t bytes() const override { return bytes_; }
  std::byte* host() const override { return host_.get(); }

  static CUdeviceptr address_of(const gpu::Range& range);

 private:
  Context& context_;
  gpu::Device& device_;
  std::int64_t bytes_;
  CUdeviceptr address_ = 0;
  Owned<std::byte*> host_;
};

}  // namespace plait::backend::cuda
