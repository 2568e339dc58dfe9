#include "base/descriptors.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "base/posix/variant.h"
#include "base/units.h"

namespace plait {
namespace fs = std::filesystem;
namespace {

constexpr size_t kMaxTransferBytes = kGiB;  // macOS refuses more than INT_MAX.

template <class Call>
auto retry_if_interrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

}  // namespace

std::error_code last_error() { return {errno, std::generic_category()}; }

Descriptor open_file(const fs::path& path, OpenMode mode) {
  const int flags = mode == OpenMode::read      ? O_RDONLY
                    : mode == OpenMode::replace ? O_WRONLY | O_CREAT | O_TRUNC
                                                : O_WRONLY | O_CREAT | O_APPEND;
  return ::open(path.c_str(), flags | O_CLOEXEC, 0666);
}

void close_file(Descriptor file) { ::close(file); }

Descriptor standard_input() { return STDIN_FILENO; }
Descriptor standard_error() { return STDERR_FILENO; }

std::int64_t read_some(Descriptor file, std::span<char> out) {
  return retry_if_interrupted(
      [&] { return ::read(file, out.data(), std::min(out.size(), kMaxTransferBytes)); });
}

std::int64_t read_some_at(Descriptor file, std::int64_t offset, std::span<std::byte> out) {
  return retry_if_interrupted(
      [&] { return ::pread(file, out.data(), std::min(out.size(), kMaxTransferBytes), offset); });
}

std::int64_t write_some(Descriptor file, std::string_view bytes) {
  while (true) {
    const ssize_t count = ::write(file, bytes.data(), std::min(bytes.size(), kMaxTransferBytes));
    if (count >= 0 || (errno != EAGAIN && errno != EINTR)) return count;
    pollfd writable{.fd = static_cast<int>(file), .events = POLLOUT, .revents = 0};
    ::poll(&writable, 1, -1);
  }
}

FileStamp stamp_of(Descriptor file) {
  struct stat status {};
  if (::fstat(file, &status) != 0) return {};
  // The arithmetic is unsigned, because a file's time may be centuries away.
  const auto nanoseconds = [](const timespec& time) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 +
                                     time.tv_nsec);
  };
  const FileTimes times = times_of(status);
  return {status.st_size, nanoseconds(times.modified), nanoseconds(times.changed)};
}

bool is_regular(Descriptor file) {
  struct stat status {};
  return ::fstat(file, &status) == 0 && S_ISREG(status.st_mode);
}

bool is_same_file(Descriptor file, const fs::path& path) {
  struct stat held {};
  struct stat named {};
  return ::fstat(file, &held) == 0 && ::stat(path.c_str(), &named) == 0 &&
         held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

bool truncate_file(Descriptor file, std::int64_t size) { return ::ftruncate(file, size) == 0; }

bool sync_file(Descriptor file) { return ::fsync(file) == 0 || !is_regular(file); }

bool rename_over(const fs::path& from, const fs::path& to) {
  return std::rename(from.c_str(), to.c_str()) == 0;
}

bool lock_if_free(Descriptor file, std::int64_t /*byte*/) {
  return ::flock(file, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void wait_for_lock(Descriptor file) {
  retry_if_interrupted([&] { return ::flock(file, LOCK_EX); });
}

std::optional<Descriptor> lock_folder(const fs::path& folder,
                                      const std::function<void()>& before_waiting) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail_to("create", folder, error);
  const int held = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (held < 0 && errno == ENOENT) return std::nullopt;
  if (held < 0) fail_to("create", folder);
  if (!lock_if_free(held)) {
    before_waiting();
    wait_for_lock(held);
  }
  if (is_same_file(held, folder)) return held;
  ::close(held);
  return std::nullopt;
}

bool is_mount_point(const fs::path& folder) {
  struct stat own {};
  struct stat parent {};
  return ::stat(folder.c_str(), &own) == 0 && ::stat(folder.parent_path().c_str(), &parent) == 0 &&
         own.st_dev != parent.st_dev;
}

}  // namespace plait
