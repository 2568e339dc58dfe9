// The calls on open files that each platform supplies. The rest of base/ is built on them.
#pragma once
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <system_error>

#include "base/error.h"
#include "base/file.h"

namespace plait {

// After a call below has failed, this says why. Where errno has the same error, it is in its words.
std::error_code last_error();

// Throws an Error such as "Cannot `verb` `name`: No such file or directory."
[[noreturn]] inline void fail_to(std::string_view verb, const std::filesystem::path& name,
                                 std::error_code reason = last_error()) {
  fail("Cannot {} {}: {}.", verb, name.string(), reason.message());
}

enum class OpenMode {
  read,
  append,   // Creates the file if it is absent.
  replace,  // Creates the file, or empties it.
  lock,     // As `append`, for a file that only stands for a lock.
};

// Gives kNoDescriptor if it fails. The file can still be renamed, and child processes do not get
// it.
Descriptor open_file(const std::filesystem::path& path, OpenMode mode);
void close_file(Descriptor file);

Descriptor standard_input();
Descriptor standard_error();

// These give the count of bytes, which is 0 at the end of the input, or -1 if they fail.
std::int64_t read_some(Descriptor file, std::span<char> out);
std::int64_t read_some_at(Descriptor file, std::int64_t offset, std::span<std::byte> out);
std::int64_t write_some(Descriptor file, std::string_view bytes);  // Waits until it can write.

inline bool write_all(Descriptor file, std::string_view bytes) {
  while (!bytes.empty()) {
    const std::int64_t count = write_some(file, bytes);
    if (count < 0) return false;
    bytes.remove_prefix(count);
  }
  return true;
}

FileStamp stamp_of(Descriptor file);  // It is all zeros if the system does not say.
bool is_regular(Descriptor file);
bool is_same_file(Descriptor file, const std::filesystem::path& path);
bool truncate_file(Descriptor file, std::int64_t size);
bool sync_file(Descriptor file);  // It does nothing for a pipe or a terminal.

// The target may be a file, even an open one, or an empty folder.
bool rename_over(const std::filesystem::path& from, const std::filesystem::path& to);

// A lock ends with its descriptor. Some network file systems have no locks, and there the work goes
// ahead without one. Windows locks one byte, which others then cannot read: by default the first,
// as Python's filelock does.
bool lock_if_free(Descriptor file, std::int64_t byte = 0);
void wait_for_lock(Descriptor file);

// Creates the folder and locks it. Gives nothing if it must be called again, because the process
// that held the lock has renamed or removed the folder. Throws if it fails.
std::optional<Descriptor> lock_folder(const std::filesystem::path& folder,
                                      const std::function<void()>& before_waiting);

bool is_mount_point(const std::filesystem::path& folder);

}  // namespace plait
