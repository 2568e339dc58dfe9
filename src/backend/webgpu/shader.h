// Fits a dispatch to WebGPU's rules for bindings, and completes its kernel's WGSL.
#pragma once
#include <array>
#include <string>
#include <vector>

#include "backend/gpu/driver.h"
#include "backend/webgpu/kernels.h"

namespace plait::backend::webgpu {

// The optional parts of WebGPU that kernels use.
struct Extensions {
  bool has_packed_dot = false;
  int subgroup_size = 0;  // The least that a pipeline may get, or 0 if they are not used.
};

// A dispatch may not bind a buffer as read-only if it writes any of it, and no writable bindings
// may overlap. So the kernel's bindings that do are merged into one of these.
struct BoundRange {
  gpu::Range range;
  bool is_writable;
};

class Shader {
 public:
  explicit Shader(const gpu::Dispatch& dispatch);

  const std::vector<BoundRange>& ranges() const { return ranges_; }
  bool writes(int binding) const;

  // Shaders with the same key have the same WGSL, and the same ranges are writable.
  std::vector<std::uint32_t> key() const;
  std::string wgsl(const Extensions& extensions) const;

  // These are the contents of its two uniform buffers.
  std::vector<std::uint32_t> parameters() const;
  std::vector<std::uint32_t> addressing() const;

 private:
  void merge_bindings();
  bool is_merged(int binding) const;
  int element_words(int range) const;
  std::string accessor(const View& view) const;

  const gpu::Dispatch& dispatch_;
  const Kernel& kernel_;
  std::vector<BoundRange> ranges_;
  std::array<int, gpu::kMaxBindings> range_of_{};
};

}  // namespace plait::backend::webgpu
