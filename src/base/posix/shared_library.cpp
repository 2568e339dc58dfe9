#include "base/shared_library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace plait {

SharedLibrary::SharedLibrary(std::span<const std::string> names) {
  std::string reason;
  for (const std::string& name : names) {
    name_ = name;
    handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    if (reason.empty()) reason = dlerror();
  }
  PLAIT_CHECK(!names.empty());
  // These are the words of glibc, musl and macOS.
  if (reason.starts_with(names[0] + ": cannot open") ||
      reason.starts_with("Error loading shared library " + names[0] + ": No such file") ||
      reason.find("tried: '" + names[0] + "' (no such file)") != reason.npos) {
    fail("{} is not installed", names[0]);
  }
  fail("{} could not be loaded: {}", names[0], reason);
}

void* SharedLibrary::find(const char* name) const {
  void* symbol = dlsym(handle_, name);
  if (symbol == nullptr) fail("{} is too old: it lacks {}", name_, name);
  return symbol;
}

}  // namespace plait
