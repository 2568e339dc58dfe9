// NVIDIA's management library, which comes with its driver.
#pragma once
#include <array>
#include <cstdint>
#include <optional>

namespace plait::backend::cuda {

// Unlike CUDA, it needs no context on the card. Gives nothing if it is missing or does not know.
std::optional<std::int64_t> nvml_free_bytes(const std::array<std::uint8_t, 16>& uuid);

}  // namespace plait::backend::cuda
