#include "backend/cuda/memory.h"

#include "base/page_cache.h"

namespace plait::backend::cuda {

Allocation::Allocation(Context& context, gpu::Device& device, std::int64_t bytes,
                       gpu::Memory memory, std::string_view purpose)
    : context_(context), device_(device), bytes_(bytes) {
  const Api& cu = context.cu;
  const auto require = [&](CUresult result) {
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      gpu::fail_to_allocate(device.info(), bytes, memory, purpose);
    }
    cu.require(result, fmt::format("allocate {} for {}", format_bytes(bytes), purpose));
  };
  // A Jetson's driver fails where the page cache holds the memory that it needs.
  const auto require_with_retry = [&](const auto& allocate) {
    const CUresult result = allocate();
    const bool retries = result == CUDA_ERROR_OUT_OF_MEMORY && device.info().shares_host_memory &&
                         evict_page_cache(bytes);
    require(retries ? allocate() : result);
  };
  gpu::check_buffer_size(device.info(), bytes, purpose);
  const Context::Scope scope(context);
  // Even a Jetson needs its own kind of memory, as its GPU does not cache what is pinned.
  if (memory == gpu::Memory::device) {
    require_with_retry([&] { return cu.cuMemAlloc(&address_, bytes); });
    return;
  }
  void* start = nullptr;
  require_with_retry([&] { return cu.cuMemHostAlloc(&start, bytes, CU_MEMHOSTALLOC_DEVICEMAP); });
  host_ = context.own(static_cast<std::byte*>(start), cu.cuMemFreeHost);
  require(cu.cuMemHostGetDevicePointer(&address_, start, 0));
}

Allocation::~Allocation() {
  if (!gpu::wait_to_free(device_, context_.health) || host_) return;
  const Context::Scope scope(context_);
  context_.cu.cuMemFree(address_);
}

CUdeviceptr Allocation::address_of(const gpu::Range& range) {
  return static_cast<const Allocation*>(range.buffer)->address_ + range.offset;
}

}  // namespace plait::backend::cuda
