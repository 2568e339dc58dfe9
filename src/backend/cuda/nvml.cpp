#include "backend/cuda/nvml.h"

#include "base/error.h"
#include "base/shared_library.h"

namespace plait::backend::cuda {

std::optional<std::int64_t> nvml_free_bytes(const std::array<std::uint8_t, 16>& uuid) {
  // The toolkit need not have nvml.h. This is its nvmlMemory_t, and 0 is its NVML_SUCCESS.
  struct Bytes {
    unsigned long long total, free, used;
  };
  int (*start)() = nullptr;
  int (*stop)() = nullptr;
  int (*find)(const char*, void**) = nullptr;
  int (*measure)(void*, Bytes*) = nullptr;
  try {
    const SharedLibrary library(SystemLibrary::nvml);
    library.bind(start, "nvmlInit_v2");
    library.bind(stop, "nvmlShutdown");
    library.bind(find, "nvmlDeviceGetHandleByUUID");
    library.bind(measure, "nvmlDeviceGetMemoryInfo");
  } catch (const Error&) {
    return std::nullopt;
  }
  std::string name = "GPU";
  for (size_t at = 0; at < uuid.size(); ++at) {
    const bool starts_group = at == 0 || at == 4 || at == 6 || at == 8 || at == 10;
    name += fmt::format("{}{:02x}", starts_group ? "-" : "", uuid[at]);
  }
  if (start() != 0) return std::nullopt;
  void* card = nullptr;
  Bytes bytes{};
  const bool is_known = find(name.c_str(), &card) == 0 && measure(card, &bytes) == 0;
  stop();
  return is_known ? std::optional(static_cast<std::int64_t>(bytes.free)) : std::nullopt;
}

}  // namespace plait::backend::cuda
