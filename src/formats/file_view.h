// Random access to a file that is on disk, or still on the hub.
#pragma once
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>

namespace plait::formats {

struct FileView {
  std::string file;  // Its name among the model's files.
  std::string name;  // Messages call it this.
  std::int64_t size;
  // Reads all of `out`, or throws. If the file is on disk, any number of threads may call it.
  std::function<void(std::int64_t offset, std::span<std::byte> out)> read_at;
};

FileView view_on_disk(std::string file, const std::filesystem::path& path);

}  // namespace plait::formats
