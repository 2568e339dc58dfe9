// Files are those that JavaScript has mounted in Emscripten's file system. They are only read.
#include "base/descriptors.h"

#include <emscripten/console.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <mutex>

#include "base/open_beneath.h"
#include "base/private_folder.h"
#include "base/web/block_cache.h"

namespace plait {
namespace fs = std::filesystem;
namespace {

// Any system call waits for the main thread, so sizes are noted as files are opened. It is
// JavaScript that fails the reads of a file that has changed.
std::mutex open_sizes_mutex;
std::map<Descriptor, std::int64_t> open_sizes;

bool refuse_write() {
  errno = EROFS;
  return false;
}

}  // namespace

std::error_code last_error() { return {errno, std::generic_category()}; }

Descriptor open_file(const fs::path& path, OpenMode mode) {
  if (mode != OpenMode::read) {
    refuse_write();
    return kNoDescriptor;
  }
  const int file = ::open(path.c_str(), O_RDONLY);
  struct stat status {};
  if (file < 0) return kNoDescriptor;
  ::fstat(file, &status);
  const std::lock_guard lock(open_sizes_mutex);
  open_sizes[file] = status.st_size;
  return file;
}

Descriptor open_beneath(const fs::path& folder, const fs::path& relative) {
  return open_file(folder / relative, OpenMode::read);  // Nothing mounts a link or a pipe.
}

void close_file(Descriptor file) {
  drop_from_block_cache(file);
  {
    const std::lock_guard lock(open_sizes_mutex);
    open_sizes.erase(file);
  }
  ::close(file);
}

Descriptor standard_input() { return STDIN_FILENO; }
Descriptor standard_error() { return STDERR_FILENO; }

std::int64_t read_some(Descriptor file, std::span<char> out) {
  return ::read(file, out.data(), out.size());
}

std::int64_t read_some_at(Descriptor file, std::int64_t offset, std::span<std::byte> out) {
  return read_through_block_cache(file, stamp_of(file).size, offset, out);
}

// Only the log is written. JavaScript gets each entry whole, however many lines it has.
std::int64_t write_some(Descriptor /*file*/, std::string_view bytes) {
  emscripten_errn(bytes.data(), bytes.size() - (bytes.ends_with('\n') ? 1 : 0));
  return std::ssize(bytes);
}

FileStamp stamp_of(Descriptor file) {
  const std::lock_guard lock(open_sizes_mutex);
  const auto found = open_sizes.find(file);
  return found == open_sizes.end() ? FileStamp{} : FileStamp{.size = found->second};
}

bool is_regular(Descriptor /*file*/) { return true; }  // So the log needs no thread.
bool is_same_file(Descriptor /*file*/, const fs::path& /*path*/) { return false; }
bool truncate_file(Descriptor /*file*/, std::int64_t /*size*/) { return refuse_write(); }
bool sync_file(Descriptor /*file*/) { return true; }
bool rename_over(const fs::path& /*from*/, const fs::path& /*to*/) { return refuse_write(); }
bool lock_if_free(Descriptor /*file*/, std::int64_t /*byte*/) { return true; }
void wait_for_lock(Descriptor /*file*/) {}
bool is_mount_point(const fs::path& /*folder*/) { return false; }

std::optional<Descriptor> lock_folder(const fs::path& folder,
                                      const std::function<void()>& /*before_waiting*/) {
  refuse_write();
  fail_to("create", folder);
}

void make_private_folder(const fs::path& folder) { lock_folder(folder, {}); }

}  // namespace plait
