#include "base/process.h"

#include "base/file.h"
#include "base/shared_library.h"

namespace plait {

std::filesystem::path running_executable() { return "/proc/self/exe"; }

std::filesystem::path own_executable() {
  return std::filesystem::read_symlink(running_executable());
}

std::vector<std::string> own_arguments() {
  const std::string line = read_file("/proc/self/cmdline");
  std::vector<std::string> arguments;
  for (size_t end = line.find('\0'); end != line.npos && end + 1 < line.size();
       end = line.find('\0', end + 1)) {
    arguments.emplace_back(&line[end + 1]);
  }
  return arguments;
}

std::string library_file_name(std::string_view name) { return "lib" + std::string(name) + ".so"; }

std::vector<std::string> file_names_of(SystemLibrary library) {
  if (library == SystemLibrary::vulkan) return {"libvulkan.so.1", "libvulkan.so"};
  return {library == SystemLibrary::cuda ? "libcuda.so.1" : "libnvidia-ml.so.1"};
}

}  // namespace plait
