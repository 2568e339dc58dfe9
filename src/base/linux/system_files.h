// What Linux says in /proc, /sys and /dev. `root` is the folder that holds them.
#pragma once
#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "base/machine.h"
#include "base/topology.h"

namespace plait {

// Which of these files exist differs from kernel to kernel.
std::string read_or_empty(const std::filesystem::path& path);

Topology read_topology(std::span<const int> cpus, const std::filesystem::path& root);
std::optional<FreeMemory> free_memory(const std::filesystem::path& root);
bool may_have_gpu(const std::filesystem::path& root);

}  // namespace plait
