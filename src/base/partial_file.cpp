#include "base/partial_file.h"

#include "base/descriptors.h"

namespace plait {
namespace fs = std::filesystem;
namespace {

Descriptor open_to_write(const fs::path& path, OpenMode mode) {
  const Descriptor file = open_file(path, mode);
  if (file == kNoDescriptor) fail_to("write", path);
  return file;
}

}  // namespace

PartialFile::PartialFile(fs::path path)
    : path_(std::move(path)), descriptor_(open_to_write(path_, OpenMode::append)) {}

PartialFile::~PartialFile() { close_file(descriptor_); }

std::int64_t PartialFile::size() const { return stamp_of(descriptor_).size; }

bool PartialFile::is_at(const fs::path& path) const { return is_same_file(descriptor_, path); }

void PartialFile::append(std::string_view bytes) {
  if (!write_all(descriptor_, bytes)) fail_to("write", path_);
}

void PartialFile::truncate(std::int64_t size) {
  if (!truncate_file(descriptor_, size)) fail_to("write", path_);
}

void PartialFile::sync() {
  if (!sync_file(descriptor_)) fail_to("write", path_);
}

bool PartialFile::try_lock() const {
  constexpr std::int64_t kPastAnyContent = std::int64_t{1} << 62;
  return lock_if_free(descriptor_, kPastAnyContent);
}

void PartialFile::finish_as(const fs::path& target) {
  if (!sync_file(descriptor_) || !rename_over(path_, target)) fail_to("write", target);
  path_ = target;
}

FileLock::FileLock(const fs::path& path, const std::function<void()>& before_waiting)
    : descriptor_(open_to_write(path, OpenMode::lock)) {
  if (lock_if_free(descriptor_)) return;
  before_waiting();
  wait_for_lock(descriptor_);
}

FileLock::~FileLock() { close_file(descriptor_); }

}  // namespace plait
