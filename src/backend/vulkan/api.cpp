#include "backend/vulkan/api.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/shared_library.h"

namespace plait::backend::vulkan {
namespace {

constexpr const char* kValidationLayer = "VK_LAYER_KHRONOS_validation";

// The layer reports only plait's own bugs, and some of them after the last call that could throw.
VKAPI_ATTR VkBool32 VKAPI_CALL stop_at_message(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                                               VkDebugUtilsMessageTypeFlagsEXT /*types*/,
                                               const VkDebugUtilsMessengerCallbackDataEXT* message,
                                               void* /*context*/) {
  // This one says which features GPU-assisted validation has turned on for itself.
  const std::string_view id = message->pMessageIdName != nullptr ? message->pMessageIdName : "";
  if (id == "WARNING-Setting-Limit-Adjusted") return VK_FALSE;
  broken_invariant(message->pMessage, __FILE__, __LINE__);
}

}  // namespace

PFN_vkGetInstanceProcAddr system_loader() {
  PFN_vkGetInstanceProcAddr loader = nullptr;
  SharedLibrary(SystemLibrary::vulkan).bind(loader, "vkGetInstanceProcAddr");
  return loader;
}

Api::Api(PFN_vkGetInstanceProcAddr loader, bool validate, bool validate_accesses)
    : loader_(loader) {
  if (find<PFN_vkVoidFunction>("vkEnumerateInstanceVersion") == nullptr) {
    fail("the Vulkan loader is of version 1.0, and 1.1 is needed");
  }
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pApplicationName = "plait",
                                      .apiVersion = VK_API_VERSION_1_1};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application};
  std::vector<const char*> extensions;

  const std::array features = {VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT,
                               VK_VALIDATION_FEATURE_ENABLE_GPU_ASSISTED_EXT};
  VkValidationFeaturesEXT checks{.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                 .enabledValidationFeatureCount = validate_accesses ? 2U : 1U,
                                 .pEnabledValidationFeatures = features.data()};
  if (validate) {
    info.enabledLayerCount = 1;
    info.ppEnabledLayerNames = &kValidationLayer;
    extensions = {VK_EXT_DEBUG_UTILS_EXTENSION_NAME, VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
    chain(info, checks);
  }
#ifdef VK_EXT_layer_settings
  // Recent layers otherwise leave what kernels read and write out of the synchronization checks.
  const VkBool32 on = VK_TRUE;
  const VkLayerSettingEXT setting{kValidationLayer, "syncval_shader_accesses_heuristic",
                                  VK_LAYER_SETTING_TYPE_BOOL32_EXT, 1, &on};
  VkLayerSettingsCreateInfoEXT settings{.sType = VK_STRUCTURE_TYPE_LAYER_SETTINGS_CREATE_INFO_EXT,
                                        .settingCount = 1,
                                        .pSettings = &setting};
  if (validate) chain(info, settings);
#endif
  info.enabledExtensionCount = static_cast<std::uint32_t>(extensions.size());
  info.ppEnabledExtensionNames = extensions.data();

  const VkResult result =
      find<PFN_vkCreateInstance>("vkCreateInstance")(&info, nullptr, &instance_);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER) fail("no Vulkan driver is installed");
  if (result == VK_ERROR_LAYER_NOT_PRESENT) {
    fail("PLAIT_VULKAN_VALIDATE needs {}, which is not installed", kValidationLayer);
  }
  if (result != VK_SUCCESS) fail("Vulkan did not start: {}", describe(result));

#define PLAIT_FIND(name) name = find<PFN_##name>(#name);
  PLAIT_VULKAN_FUNCTIONS(PLAIT_FIND)
#undef PLAIT_FIND

  if (!validate) return;
  const VkDebugUtilsMessengerCreateInfoEXT listener{
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                         VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT |
                     VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
      .pfnUserCallback = stop_at_message};
  require(find<PFN_vkCreateDebugUtilsMessengerEXT>("vkCreateDebugUtilsMessengerEXT")(
              instance_, &listener, nullptr, &messenger_),
          "listen to the validation layer");
}

Api::~Api() {
  if (is_abandoned_) return;
  if (messenger_ != VK_NULL_HANDLE) {
    find<PFN_vkDestroyDebugUtilsMessengerEXT>("vkDestroyDebugUtilsMessengerEXT")(
        instance_, messenger_, nullptr);
  }
  vkDestroyInstance(instance_, nullptr);
}

std::string describe(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      return "out of main memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      return "out of device memory";
    case VK_ERROR_INITIALIZATION_FAILED:
      return "the driver failed to initialize";
    case VK_ERROR_DEVICE_LOST:
      return "the driver reports VK_ERROR_DEVICE_LOST";
    case VK_ERROR_TOO_MANY_OBJECTS:
      return "the driver allows no more objects";
    default:
      return fmt::format("VkResult {}", static_cast<int>(result));
  }
}

void require(VkResult result, std::string_view action) {
  if (result != VK_SUCCESS) fail("Vulkan could not {}: {}.", action, describe(result));
}

bool offers(const std::vector<VkExtensionProperties>& extensions, std::string_view name) {
  return std::ranges::any_of(
      extensions, [&](const VkExtensionProperties& each) { return each.extensionName == name; });
}

}  // namespace plait::backend::vulkan
