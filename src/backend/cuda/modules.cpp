#include "backend/cuda/modules.h"

#include <algorithm>

#include "backend/cuda/fatbins.h"

namespace plait::backend::cuda {
namespace {

bool serves(const Variant& variant, std::span<const std::uint32_t> constants) {
  for (size_t at = 0; at < variant.constants.size(); ++at) {
    const std::uint32_t given = at < constants.size() ? constants[at] : 0;
    if (variant.constants[at] != kAny && variant.constants[at] != given) return false;
  }
  return true;
}

}  // namespace

CUfunction Modules::function_for(const gpu::Dispatch& dispatch) {
  const Api& cu = context_.cu;
  const auto fatbin = std::ranges::find(embedded_fatbins(), dispatch.kernel, &Fatbin::kernel);
  PLAIT_CHECK(fatbin != embedded_fatbins().end());
  const auto variant = std::ranges::find_if(
      fatbin->variants, [&](const Variant& each) { return serves(each, dispatch.constants); });
  if (variant == fatbin->variants.end()) {
    std::string constants;
    for (const std::uint32_t constant : dispatch.constants)
      constants += fmt::format(" {}", constant);
    fail("The CUDA kernel {} was not built for the constants{}. Use --device vulkan or cpu.",
         dispatch.kernel, constants);
  }

  Owned<CUmodule>& loaded = loaded_[fatbin->kernel];
  if (!loaded) {
    CUmodule handle = nullptr;
    const CUresult result = cu.cuModuleLoadData(&handle, fatbin->code.data());
    if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION || result == CUDA_ERROR_NO_BINARY_FOR_GPU) {
      fail(
          "This build has no kernels that NVIDIA's driver, of CUDA {}, can run on this GPU. "
          "Update the driver, or build on this machine.",
          cu.version);
    }
    cu.require(result, fmt::format("load the kernel {}", dispatch.kernel));
    loaded = context_.own(handle, cu.cuModuleUnload);
  }
  CUfunction function = nullptr;
  cu.require(cu.cuModuleGetFunction(&function, loaded.get(), variant->entry), "find a kernel");
  // More than 48 KiB must be asked for. The limit only rises, since earlier graphs rely on it.
  if (int& allowed = shared_bytes_[function]; dispatch.shared_bytes > allowed) {
    cu.require(cu.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                     dispatch.shared_bytes),
               fmt::format("give shared memory to the kernel {}", dispatch.kernel));
    allowed = dispatch.shared_bytes;
  }
  return function;
}

}  // namespace plait::backend::cuda
