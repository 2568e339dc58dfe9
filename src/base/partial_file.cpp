#include "base/partial_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/descriptors.h"

namespace plait {
namespace fs = std::filesystem;
namespace {

[[noreturn]] void cannot_write(const fs::path& path) { fail_to("write", path.native(), errno); }

int open_to_append(const fs::path& path) {
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (descriptor < 0) cannot_write(path);
  return descriptor;
}

}  // namespace

PartialFile::PartialFile(fs::path path)
    : path_(std::move(path)), descriptor_(open_to_append(path_)) {}

PartialFile::~PartialFile() { ::close(descriptor_); }

std::int64_t PartialFile::size() const { return ::lseek(descriptor_, 0, SEEK_END); }

bool PartialFile::is_at(const fs::path& path) const {
  struct stat held {};
  struct stat named {};
  return ::fstat(descriptor_, &held) == 0 && ::stat(path.c_str(), &named) == 0 &&
         held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

void PartialFile::append(std::string_view bytes) {
  if (!write_all(descriptor_, bytes)) cannot_write(path_);
}

void PartialFile::truncate(std::int64_t size) {
  if (::ftruncate(descriptor_, size) != 0) cannot_write(path_);
}

void PartialFile::sync() {
  if (::fsync(descriptor_) != 0 && errno != EINVAL) cannot_write(path_);
}

bool PartialFile::try_lock() const { return lock_if_free(descriptor_); }

void PartialFile::finish_as(const fs::path& target) {
  if (::fsync(descriptor_) != 0 || ::rename(path_.c_str(), target.c_str()) != 0) {
    cannot_write(target);
  }
  path_ = target;
}

FileLock::FileLock(const fs::path& path, const std::function<void()>& before_waiting)
    : descriptor_(open_to_append(path)) {
  if (lock_if_free(descriptor_)) return;
  before_waiting();
  wait_for_lock(descriptor_);
}

FileLock::~FileLock() { ::close(descriptor_); }

}  // namespace plait
