#include "base/temp_folder.h"

#include <mutex>
#include <optional>
#include <random>
#include <system_error>
#include <vector>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/log.h"

namespace plait {
namespace fs = std::filesystem;
namespace {

// Removes links, dots and a final slash, so that the path has a parent and a name.
fs::path resolved(const fs::path& path) {
  std::error_code error;
  fs::path whole = fs::absolute(path, error);
  if (!error) whole = fs::weakly_canonical(whole, error);
  if (error) fail_to("create", path, error);
  return whole.has_filename() ? whole : whole.parent_path();
}

// Windows keeps a file until it is closed, so these are removed when the process ends.
struct LeftoverFolders {
  ~LeftoverFolders() {
    for (const fs::path& path : paths) remove_tree(path);
  }

  std::mutex mutex;
  std::vector<fs::path> paths;
};

}  // namespace

bool remove_tree(const fs::path& path) {
  std::error_code ignored;
  std::vector<fs::path> found = {path};
  for (size_t at = 0; at < found.size(); ++at) {
    if (!fs::is_directory(fs::symlink_status(found[at], ignored))) continue;
    for (fs::directory_iterator entry(found[at], ignored), end; entry != end;
         entry.increment(ignored)) {
      found.push_back(entry->path());
    }
  }
  for (; !found.empty(); found.pop_back()) fs::remove(found.back(), ignored);
  return !fs::exists(fs::symlink_status(path, ignored));
}

TempFolder::TempFolder(const fs::path& target)
    : target_(resolved(target)), path_(target_.string() + ".plait-incomplete") {
  const auto announce = [this] {
    log::info("Waiting for another process that is writing {}.", target_.string());
  };
  std::optional<Descriptor> lock;
  while (!lock) lock = lock_folder(path_, announce);
  lock_ = *lock;
  std::error_code ignored;
  for (fs::directory_iterator left(path_, ignored), end; left != end; left.increment(ignored)) {
    remove_tree(left->path());
  }
}

TempFolder::~TempFolder() {
  if (!published_) remove_tree(path_);
  close_file(lock_);
}

void TempFolder::check_target() const {
  std::error_code ignored;
  const fs::file_status target = fs::symlink_status(target_, ignored);
  if (!fs::exists(target)) return;
  if (!fs::is_directory(target) || !fs::is_empty(target_, ignored)) {
    fail(
        "{} already exists, and plait overwrites nothing. Name a new folder, or remove that first.",
        target_.string());
  }
  if (is_mount_point(target_) || fs::equivalent(target_, ".", ignored)) {
    fail("{} is a mount point or the current folder. Name a new folder within it.",
         target_.string());
  }
}

void TempFolder::publish() {
  sync_file(lock_);
  if (!rename_over(path_, target_)) fail_to("create", target_);
  published_ = true;
}

ScratchFolder::ScratchFolder(std::string_view purpose, std::string_view variables) {
  std::error_code error;
  path_ = fs::temp_directory_path(error) / fmt::format("plait-{:08x}", std::random_device()());
  if (error || !create_directory(path_, error)) {
    fail("{}, but {} cannot be made: {}. Set {} to a folder with room.", purpose, path_.string(),
         error.message(), variables);
  }
  permissions(path_, fs::perms::owner_all, error);
}

ScratchFolder::~ScratchFolder() {
  if (remove_tree(path_)) return;
  static LeftoverFolders leftovers;
  const std::lock_guard lock(leftovers.mutex);
  leftovers.paths.push_back(path_);
}

}  // namespace plait
