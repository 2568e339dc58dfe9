#include "base/shared_library.h"

#include <system_error>

#include "base/error.h"
#include "base/windows/win32.h"

namespace plait {

std::vector<std::string> file_names_of(SystemLibrary library) {
  if (library == SystemLibrary::vulkan) return {"vulkan-1.dll"};
  return {library == SystemLibrary::cuda ? "nvcuda.dll" : "nvml.dll"};
}

std::string library_file_name(std::string_view name) { return "lib" + std::string(name) + ".dll"; }

SharedLibrary::SharedLibrary(std::span<const std::string> names) {
  PLAIT_CHECK(!names.empty());
  std::error_code reason;
  for (const std::string& name : names) {
    name_ = name;
    // This leaves out the current folder, which may hold anybody's files.
    handle_ = ::LoadLibraryExW(to_wide(name).c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    if (handle_ != nullptr) return;
    if (!reason) reason = {static_cast<int>(::GetLastError()), std::system_category()};
  }
  if (reason.value() == ERROR_MOD_NOT_FOUND) fail("{} is not installed", names[0]);
  fail("{} could not be loaded: {}", names[0], reason.message());
}

void* SharedLibrary::find(const char* name) const {
  const FARPROC symbol = ::GetProcAddress(static_cast<HMODULE>(handle_), name);
  if (symbol == nullptr) fail("{} is too old: it lacks {}", name_, name);
  return reinterpret_cast<void*>(symbol);
}

}  // namespace plait
