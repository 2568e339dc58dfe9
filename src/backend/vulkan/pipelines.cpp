#include "backend/vulkan/pipelines.h"

#include <algorithm>
#include <utility>

#include "backend/vulkan/spirv.h"
#include "base/file.h"
#include "base/log.h"

namespace plait::backend::vulkan {
namespace {

// Drivers trust a cache, and may crash on a damaged one. So a file starts with a hash of its data,
// of the driver, and of our kernels, whose older versions would otherwise pile up in it.
std::string seal_of(const Context& context, std::string_view data) {
  const std::hash<std::string_view> hash;
  size_t kernels = 0;
  for (const Spirv& spirv : embedded_spirv()) kernels = kernels * 31 + hash(spirv.code);
  return fmt::format("{} {} {}\n", hash(data), hash(context.info.driver), kernels);
}

std::string read_cache(const Context& context, const std::filesystem::path& file) {
  try {
    const std::string content = file.empty() ? "" : read_file(file);
    std::string data = content.substr(content.find('\n') + 1);
    if (content.starts_with(seal_of(context, data))) return data;
  } catch (const Error& error) {
    log::debug("{}", error.what());
  }
  return "";
}

const Spirv& best_spirv(std::string_view kernel, gpu::Features features) {
  const Spirv* best = nullptr;
  for (const Spirv& spirv : embedded_spirv()) {
    if (spirv.kernel == kernel && spirv.features <= features) best = &spirv;
  }
  PLAIT_CHECK(best != nullptr);
  return *best;
}

}  // namespace

Pipelines::Pipelines(Context& context, const std::filesystem::path& cache_folder)
    : context_(context) {
  const Api& vk = context.vk;
  std::array<VkDescriptorSetLayoutBinding, gpu::kMaxBindings> bindings;
  for (std::uint32_t index = 0; index < bindings.size(); ++index) {
    bindings[index] = {index, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT};
  }
  bindings_layout_ = context.create(
      vk.vkCreateDescriptorSetLayout, vk.vkDestroyDescriptorSetLayout,
      VkDescriptorSetLayoutCreateInfo{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                      .bindingCount = gpu::kMaxBindings,
                                      .pBindings = bindings.data()},
      "describe the kernels' bindings");

  const VkDescriptorSetLayout set = bindings_layout_.get();
  const VkPushConstantRange parameters{VK_SHADER_STAGE_COMPUTE_BIT, 0, gpu::kMaxParameterBytes};
  layout_ = context.create(
      vk.vkCreatePipelineLayout, vk.vkDestroyPipelineLayout,
      VkPipelineLayoutCreateInfo{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                 .setLayoutCount = 1,
                                 .pSetLayouts = &set,
                                 .pushConstantRangeCount = 1,
                                 .pPushConstantRanges = &parameters},
      "describe the kernels' arguments");

  if (!cache_folder.empty()) {
    const VkPhysicalDeviceProperties& properties = context.hardware.properties;
    cache_file_ = cache_folder / fmt::format("{}-{}-{}", properties.vendorID, properties.deviceID,
                                             static_cast<int>(context.hardware.driver_id));
  }
  const std::string data = read_cache(context, cache_file_);
  saved_bytes_ = std::max(data.size(), sizeof(VkPipelineCacheHeaderVersionOne));
  cache_ = context.create(
      vk.vkCreatePipelineCache, vk.vkDestroyPipelineCache,
      VkPipelineCacheCreateInfo{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                .initialDataSize = data.size(),
                                .pInitialData = data.empty() ? nullptr : data.data()},
      "make a cache of kernels");
}

VkPipeline Pipelines::of(const gpu::Dispatch& dispatch) {
  Owned<VkPipeline>& pipeline = compiled_[{std::string(dispatch.kernel), dispatch.constants}];
  if (!pipeline) pipeline = compile(dispatch);
  return pipeline.get();
}

Owned<VkPipeline> Pipelines::compile(const gpu::Dispatch& dispatch) {
  const Api& vk = context_.vk;
  const std::string action =
      fmt::format("compile the kernel {} for {}", dispatch.kernel, context_.info.name);
  const Spirv& spirv = best_spirv(dispatch.kernel, context_.info.features);
  const std::vector<std::uint32_t> words = words_for_driver(spirv);
  const auto shader =
      context_.create(vk.vkCreateShaderModule, vk.vkDestroyShaderModule,
                      VkShaderModuleCreateInfo{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                               .codeSize = words.size() * sizeof words[0],
                                               .pCode = words.data()},
                      action);

  // The device's constants follow the kernel's own, as in prelude.glsl.
  const auto subgroup_size = static_cast<std::uint32_t>(context_.info.subgroup_size);
  const auto [rows, columns, depth] = context_.hardware.fragments;
  const FragmentShape& halves = context_.hardware.half_fragments;
  std::array<std::uint32_t, gpu::kMaxConstants + 7> values{};
  std::ranges::copy(dispatch.constants, values.begin());
  std::ranges::copy(
      std::array{subgroup_size, rows, columns, depth, halves.rows, halves.columns, halves.depth},
      &values[gpu::kMaxConstants]);
  std::array<VkSpecializationMapEntry, values.size()> places;
  for (std::uint32_t id = 0; id < places.size(); ++id) places[id] = {id, 4 * id, 4};
  const VkSpecializationInfo constants{places.size(), places.data(), sizeof values, values.data()};

  VkPipelineShaderStageCreateInfo stage{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
      .stage = VK_SHADER_STAGE_COMPUTE_BIT,
      .module = shader.get(),
      .pName = "main",
      .pSpecializationInfo = &constants};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroup{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = subgroup_size};
  if (spirv.features >= gpu::Features::subgroups) {
    stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    if (context_.hardware.can_require_subgroup_size) chain(stage, subgroup);
  }
  const VkComputePipelineCreateInfo settings{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, .stage = stage, .layout = layout()};
  VkPipeline pipeline = VK_NULL_HANDLE;
  context_.require(
      vk.vkCreateComputePipelines(context_.device, cache_.get(), 1, &settings, nullptr, &pipeline),
      action);
  has_unsaved_ = true;
  return context_.own(pipeline, vk.vkDestroyPipeline);
}

void Pipelines::save() {
  if (!std::exchange(has_unsaved_, false) || cache_file_.empty()) return;
  const auto read = [&](size_t& bytes, void* out) {
    return context_.vk.vkGetPipelineCacheData(context_.device, cache_.get(), &bytes, out) ==
           VK_SUCCESS;
  };
  size_t bytes = 0;
  if (!read(bytes, nullptr) || bytes <= saved_bytes_) return;
  std::string data(bytes, '\0');
  if (!read(bytes, data.data())) return;
  data.resize(bytes);
  saved_bytes_ = bytes;
  try {
    std::filesystem::create_directories(cache_file_.parent_path());
    write_file(cache_file_, seal_of(context_, data) + data);
  } catch (const std::exception& error) {
    log::debug("{}", error.what());  // This only makes the next start slower.
  }
}

}  // namespace plait::backend::vulkan
