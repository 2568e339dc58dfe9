// The kernels' WGSL, which scripts/wgsl.py makes for the build to embed.
#pragma once
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace plait::backend::webgpu {

// A kernel calls read_2_vec4(at) or write_2_vec4(at, x) for binding 2 as an array of vec4.
struct View {
  int binding;
  std::string_view type;
  bool is_written;
};

struct Kernel {
  std::string_view name;
  std::vector<std::pair<int, std::uint32_t>> sizes;  // Each SIZE_CONSTANT's index and value.
  std::vector<View> views;
  // Uniform buffers pad structs and arrays. These say where each word of the parameters goes.
  std::vector<int> parameter_offsets;
  std::string_view wgsl;
};

std::span<const Kernel> embedded_kernels();
std::string_view embedded_prelude();

}  // namespace plait::backend::webgpu
