#include "formats/file_view.h"

#include <memory>

#include "base/file.h"

namespace plait::formats {

FileView view_on_disk(std::string file, const std::filesystem::path& path) {
  const auto input = std::make_shared<const InputFile>(path);
  return {std::move(file), path.string(), input->size(),
          [input](std::int64_t offset, std::span<std::byte> out) { input->read_at(offset, out); }};
}

}  // namespace plait::formats
