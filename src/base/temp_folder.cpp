#include "base/temp_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/log.h"

namespace plait {
namespace fs = std::filesystem;
namespace {

void check_created(const fs::path& path, const std::error_code& error) {
  if (error) fail_to("create", path.native(), error.value());
}

// Removes links, dots and a final slash, so that the path has a parent and a name.
fs::path resolved(const fs::path& path) {
  std::error_code error;
  fs::path whole = fs::absolute(path, error);
  if (!error) whole = fs::weakly_canonical(whole, error);
  check_created(path, error);
  return whole.has_filename() ? whole : whole.parent_path();
}

}  // namespace

TempFolder::TempFolder(const fs::path& target)
    : target_(resolved(target)), path_(target_.string() + ".plait-incomplete") {
  while (!lock_folder()) ::close(descriptor_);
  std::error_code ignored;
  for (fs::directory_iterator left(path_, ignored), end; left != end; left.increment(ignored)) {
    fs::remove_all(left->path(), ignored);
  }
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  if (!published_) fs::remove_all(path_, ignored);
  ::close(descriptor_);
}

// Returns false if the process that held the lock has renamed or removed the folder.
bool TempFolder::lock_folder() {
  std::error_code error;
  fs::create_directories(path_, error);
  check_created(path_, error);
  descriptor_ = ::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (descriptor_ < 0 && errno == ENOENT) return false;
  if (descriptor_ < 0) check_created(path_, {errno, std::generic_category()});
  if (!lock_if_free(descriptor_)) {
    log::info("Waiting for another process that is writing {}.", target_.string());
    wait_for_lock(descriptor_);
  }
  struct stat held {};
  struct stat named {};
  return ::fstat(descriptor_, &held) == 0 && ::stat(path_.c_str(), &named) == 0 &&
         held.st_ino == named.st_ino;
}

void TempFolder::check_target() const {
  struct stat target {};
  if (::lstat(target_.c_str(), &target) != 0) return;
  std::error_code ignored;
  if (!S_ISDIR(target.st_mode) || !fs::is_empty(target_, ignored)) {
    fail(
        "{} already exists, and plait overwrites nothing. Name a new folder, or remove that first.",
        target_.string());
  }
  struct stat temp {};
  ::fstat(descriptor_, &temp);
  if (target.st_dev != temp.st_dev || fs::equivalent(target_, ".", ignored)) {
    fail("{} is a mount point or the current folder. Name a new folder within it.",
         target_.string());
  }
}

void TempFolder::publish() {
  ::fsync(descriptor_);
  std::error_code error;
  fs::rename(path_, target_, error);  // This never replaces a folder that has files.
  check_created(target_, error);
  published_ = true;
}

}  // namespace plait
