#include "base/process.h"

#include <crt_externs.h>
#include <mach-o/dyld.h>

#include <cstdint>

#include "base/shared_library.h"

namespace plait {

std::filesystem::path running_executable() { return own_executable(); }

std::filesystem::path own_executable() {
  std::uint32_t size = 0;
  ::_NSGetExecutablePath(nullptr, &size);
  std::string path(size, '\0');
  ::_NSGetExecutablePath(path.data(), &size);
  return std::filesystem::weakly_canonical(path.c_str());
}

std::vector<std::string> own_arguments() {
  return arguments_of_main(*::_NSGetArgc(), *::_NSGetArgv());
}

std::string library_file_name(std::string_view name) {
  return "lib" + std::string(name) + ".dylib";
}

std::vector<std::string> file_names_of(SystemLibrary library) {
  if (library == SystemLibrary::cuda) return {"libcuda.dylib"};
  if (library == SystemLibrary::nvml) return {"libnvidia-ml.dylib"};
  // MoltenVK also works without a loader. dlopen() does not search Homebrew's folder or the SDK's.
  std::vector<std::string> names;
  for (const char* file : {"libvulkan.1.dylib", "libMoltenVK.dylib"}) {
    for (const std::string folder : {"", "/opt/homebrew/lib/", "/usr/local/lib/"}) {
      names.push_back(folder + file);
    }
  }
  return names;
}

}  // namespace plait
