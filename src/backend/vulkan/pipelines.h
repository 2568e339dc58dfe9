// Kernels that the driver has compiled for one device. They all share one layout.
#pragma once
#include <map>

#include "backend/vulkan/context.h"

namespace plait::backend::vulkan {

class Pipelines {
 public:
  Pipelines(Context& context, const std::filesystem::path& cache_folder);

  VkDescriptorSetLayout bindings_layout() const { return bindings_layout_.get(); }
  VkPipelineLayout layout() const { return layout_.get(); }

  VkPipeline of(const gpu::Dispatch& dispatch);

  // Caches what was compiled since the last call for later runs, if it can.
  void save();

 private:
  Owned<VkPipeline> compile(const gpu::Dispatch& dispatch);

  Context& context_;
  std::filesystem::path cache_file_;
  size_t saved_bytes_ = 0;
  bool has_unsaved_ = false;
  Owned<VkDescriptorSetLayout> bindings_layout_;
  Owned<VkPipelineLayout> layout_;
  Owned<VkPipelineCache> cache_;
  std::map<std::pair<std::string, std::vector<std::uint32_t>>, Owned<VkPipeline>> compiled_;
};

}  // namespace plait::backend::vulkan
