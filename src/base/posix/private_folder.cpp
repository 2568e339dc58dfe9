#include "base/private_folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/descriptors.h"

namespace plait {

void make_private_folder(const std::filesystem::path& folder) {
  if (::mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) fail_to("create", folder);
  struct stat status {};
  if (::lstat(folder.c_str(), &status) != 0) fail_to("create", folder);
  if (!S_ISDIR(status.st_mode) || status.st_uid != ::geteuid()) {
    fail("{} must be a folder of this user's own, and not a link. Remove it, or name another.",
         folder.string());
  }
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0 && ::chmod(folder.c_str(), S_IRWXU) != 0) {
    fail_to("keep other users out of", folder);
  }
}

}  // namespace plait
