#include "base/open_beneath.h"

#include <fcntl.h>
#include <unistd.h>

#include <utility>

namespace plait {

Descriptor open_beneath(const std::filesystem::path& folder,
                        const std::filesystem::path& relative) {
  constexpr int kFlags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;
  int file = ::open(folder.c_str(), kFlags);
  for (const std::filesystem::path& name : relative) {
    if (file < 0) break;
    ::close(std::exchange(file, ::openat(file, name.c_str(), kFlags)));
  }
  return file;
}

}  // namespace plait
