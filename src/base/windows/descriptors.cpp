#include "base/descriptors.h"

#include <algorithm>

#include "base/units.h"
#include "base/utf8.h"
#include "base/windows/win32.h"

namespace plait {
namespace fs = std::filesystem;
namespace {

DWORD transfer_bytes(size_t wanted) { return static_cast<DWORD>(std::min<size_t>(wanted, kGiB)); }

OVERLAPPED at_offset(std::uint64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return place;
}

std::int64_t read_from(Descriptor file, void* out, size_t bytes, OVERLAPPED* place) {
  DWORD count = 0;
  if (::ReadFile(handle_of(file), out, transfer_bytes(bytes), &count, place)) return count;
  return ::GetLastError() == ERROR_HANDLE_EOF || ::GetLastError() == ERROR_BROKEN_PIPE ? 0 : -1;
}

// UTF-16 does not depend on the console's code page.
std::int64_t write_to_console(HANDLE console, std::string_view text) {
  size_t whole = 0;
  while (whole < text.size()) {
    const utf8::Character next = utf8::first_character(text.substr(whole));
    if (next.status == utf8::Character::Status::truncated && whole > 0) break;
    whole += next.bytes;
  }
  const std::wstring wide = to_wide(text.substr(0, whole));
  DWORD count = 0;
  if (!::WriteConsoleW(console, wide.data(), transfer_bytes(wide.size()), &count, nullptr))
    return -1;
  return whole;
}

}  // namespace

std::error_code last_error() {
  const DWORD number = ::GetLastError();
  if (number == kIsADirectory) return make_error_code(std::errc::is_a_directory);
  const std::error_code error(static_cast<int>(number), std::system_category());
  const std::error_condition usual = error.default_error_condition();
  // errno would say "Permission denied" of a file that is in use.
  if (usual.category() != std::generic_category() || number == ERROR_SHARING_VIOLATION)
    return error;
  return {usual.value(), std::generic_category()};
}

Descriptor open_file(const fs::path& path, OpenMode mode) {
  const DWORD access = mode == OpenMode::read ? GENERIC_READ : GENERIC_WRITE | FILE_READ_ATTRIBUTES;
  const DWORD creation = mode == OpenMode::read      ? OPEN_EXISTING
                         : mode == OpenMode::replace ? CREATE_ALWAYS
                                                     : OPEN_ALWAYS;
  // filelock deletes a lock file that it has done with, unless another process has it open.
  const DWORD sharing = mode == OpenMode::lock ? kShareAll & ~FILE_SHARE_DELETE : kShareAll;
  HANDLE file = ::CreateFileW(path.c_str(), access, sharing, nullptr, creation, 0, nullptr);
  if (file == INVALID_HANDLE_VALUE && ::GetLastError() == ERROR_ACCESS_DENIED) {
    std::error_code ignored;
    const bool is_folder = fs::is_directory(path, ignored);
    ::SetLastError(is_folder ? kIsADirectory : ERROR_ACCESS_DENIED);
  }
  return descriptor_of(file);
}

void close_file(Descriptor file) { ::CloseHandle(handle_of(file)); }

Descriptor standard_input() { return descriptor_of(::GetStdHandle(STD_INPUT_HANDLE)); }
Descriptor standard_error() { return descriptor_of(::GetStdHandle(STD_ERROR_HANDLE)); }

std::int64_t read_some(Descriptor file, std::span<char> out) {
  return read_from(file, out.data(), out.size(), nullptr);
}

std::int64_t read_some_at(Descriptor file, std::int64_t offset, std::span<std::byte> out) {
  OVERLAPPED place = at_offset(offset);
  return read_from(file, out.data(), out.size(), &place);
}

std::int64_t write_some(Descriptor file, std::string_view bytes) {
  if (is_console(handle_of(file))) return write_to_console(handle_of(file), bytes);
  OVERLAPPED at_end = at_offset(UINT64_MAX);
  DWORD count = 0;
  const bool is_written = ::WriteFile(handle_of(file), bytes.data(), transfer_bytes(bytes.size()),
                                      &count, is_regular(file) ? &at_end : nullptr);
  return is_written ? std::int64_t{count} : -1;
}

FileStamp stamp_of(Descriptor file) {
  FILE_BASIC_INFO times{};
  LARGE_INTEGER size{};
  if (!is_regular(file) || !::GetFileSizeEx(handle_of(file), &size)) return {};
  ::GetFileInformationByHandleEx(handle_of(file), FileBasicInfo, &times, sizeof times);
  // Windows counts 100 ns from 1601. The arithmetic is unsigned, as a time may be centuries away.
  const auto nanoseconds = [](LARGE_INTEGER time) {
    constexpr std::uint64_t kUnixEpoch = 116'444'736'000'000'000;
    return static_cast<std::int64_t>((time.QuadPart - kUnixEpoch) * 100);
  };
  return {size.QuadPart, nanoseconds(times.LastWriteTime), nanoseconds(times.ChangeTime)};
}

bool is_regular(Descriptor file) { return ::GetFileType(handle_of(file)) == FILE_TYPE_DISK; }

// The path once led to the file, so the volume is the same. Wine forgets that in a rename.
bool is_same_file(Descriptor file, const fs::path& path) {
  const OwnedHandle other =
      own(::CreateFileW(path.c_str(), 0, kShareAll, nullptr, OPEN_EXISTING, 0, nullptr));
  BY_HANDLE_FILE_INFORMATION held{};
  BY_HANDLE_FILE_INFORMATION named{};
  return other && ::GetFileInformationByHandle(handle_of(file), &held) &&
         ::GetFileInformationByHandle(other.get(), &named) &&
         held.nFileIndexHigh == named.nFileIndexHigh && held.nFileIndexLow == named.nFileIndexLow;
}

bool truncate_file(Descriptor file, std::int64_t size) {
  FILE_END_OF_FILE_INFO end{};
  end.EndOfFile.QuadPart = size;
  return ::SetFileInformationByHandle(handle_of(file), FileEndOfFileInfo, &end, sizeof end) != 0;
}

bool sync_file(Descriptor file) { return !is_regular(file) || ::FlushFileBuffers(handle_of(file)); }

bool lock_if_free(Descriptor file, std::int64_t byte) {
  OVERLAPPED place = at_offset(byte);
  const DWORD flags = LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY;
  return ::LockFileEx(handle_of(file), flags, 0, 1, 0, &place) ||
         ::GetLastError() != ERROR_LOCK_VIOLATION;
}

void wait_for_lock(Descriptor file) {
  OVERLAPPED place = at_offset(0);
  ::LockFileEx(handle_of(file), LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, &place);
}

}  // namespace plait
