// The parts of descriptors.h that must get around files that are in use.
#include <fmt/core.h>

#include <atomic>
#include <cstring>
#include <utility>

#include "base/descriptors.h"
#include "base/windows/win32.h"

namespace plait {
namespace fs = std::filesystem;
namespace {

// Virus scanners and indexers open each new file for a moment, and do not share it.
constexpr int kTries = 40;
constexpr DWORD kPauseMs = 50;

bool is_in_use(DWORD error) {
  return error == ERROR_ACCESS_DENIED || error == ERROR_SHARING_VIOLATION;
}

bool has_attribute(const fs::path& path, DWORD attribute) {
  const DWORD attributes = ::GetFileAttributesW(path.c_str());
  return attributes != INVALID_FILE_ATTRIBUTES && (attributes & attribute) != 0;
}

// This replaces even a target that is open, in one step. Only NTFS and ReFS can do it.
bool rename_as_posix_does(const fs::path& from, const fs::path& to) {
  constexpr auto kRenameInfoEx = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
  constexpr DWORD kReplaceWithPosixSemantics = 3;
  const OwnedHandle file = own(::CreateFileW(from.c_str(), DELETE, kShareAll, nullptr,
                                             OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT, nullptr));
  std::error_code error;
  const std::wstring name = fs::absolute(to, error).make_preferred().native();
  if (!file || error) return false;
  const size_t name_bytes = name.size() * sizeof(wchar_t);
  std::vector<char> buffer(sizeof(FILE_RENAME_INFO) + name_bytes);
  auto* request = reinterpret_cast<FILE_RENAME_INFO*>(buffer.data());
  std::memcpy(buffer.data(), &kReplaceWithPosixSemantics, sizeof(DWORD));
  request->FileNameLength = static_cast<DWORD>(name_bytes);
  std::memcpy(buffer.data() + offsetof(FILE_RENAME_INFO, FileName), name.data(), name_bytes);
  return ::SetFileInformationByHandle(file.get(), kRenameInfoEx, request,
                                      static_cast<DWORD>(buffer.size())) != 0;
}

// A file that is open or mapped can be renamed where it cannot be replaced. For a moment the target
// is absent, but it is never a part of either file.
bool rename_after_moving_aside(const fs::path& from, const fs::path& to) {
  static std::atomic<int> serial;
  const fs::path aside =
      fmt::format("{}.{}-{}.old", to.string(), ::GetCurrentProcessId(), serial++);
  if (!::MoveFileW(to.c_str(), aside.c_str())) return false;
  if (!::MoveFileW(from.c_str(), to.c_str())) {
    ::MoveFileW(aside.c_str(), to.c_str());
    return false;
  }
  ::DeleteFileW(aside.c_str());
  return true;
}

}  // namespace

bool rename_over(const fs::path& from, const fs::path& to) {
  const bool is_folder = has_attribute(from, FILE_ATTRIBUTE_DIRECTORY);
  if (has_attribute(to, FILE_ATTRIBUTE_DIRECTORY)) {
    ::SetLastError(kIsADirectory);
    if (!is_folder || !::RemoveDirectoryW(to.c_str())) return false;
  }
  for (int tries = 1;; ++tries) {
    if (::MoveFileExW(from.c_str(), to.c_str(), is_folder ? 0 : MOVEFILE_REPLACE_EXISTING)) {
      return true;
    }
    if (!is_in_use(::GetLastError()) || tries == kTries) return false;
    if (!is_folder && (rename_as_posix_does(from, to) || rename_after_moving_aside(from, to))) {
      return true;
    }
    ::Sleep(kPauseMs);
  }
}

// A folder cannot be locked, nor renamed while a file in it is open. So the lock is a file beside
// it, which nobody else can open, and which the system deletes when its holder ends.
std::optional<Descriptor> lock_folder(const fs::path& folder,
                                      const std::function<void()>& before_waiting) {
  std::error_code error;
  fs::create_directories(folder.parent_path(), error);
  if (error) fail_to("create", folder, error);
  const std::wstring name = folder.native() + L".lock";
  bool has_waited = false;
  OwnedHandle lock;
  for (int denials = 0;
       !(lock = own(::CreateFileW(name.c_str(), GENERIC_WRITE | DELETE, 0, nullptr, OPEN_ALWAYS,
                                  FILE_FLAG_DELETE_ON_CLOSE, nullptr)));
       ::Sleep(kPauseMs)) {
    if (::GetLastError() == ERROR_SHARING_VIOLATION) {
      if (!std::exchange(has_waited, true)) before_waiting();
    } else if (::GetLastError() != ERROR_ACCESS_DENIED || ++denials == kTries) {
      fail_to("create", folder);  // Access is also denied while the file is being deleted.
    }
  }
  fs::create_directories(folder, error);
  if (error) fail_to("create", folder, error);
  // Its content is about to be cleared, so it must not lead elsewhere.
  WIN32_FIND_DATAW found{};
  ::FindClose(::FindFirstFileW(folder.c_str(), &found));
  if ((found.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 &&
      IsReparseTagNameSurrogate(found.dwReserved0)) {
    fail_to("create", folder, make_error_code(std::errc::not_a_directory));
  }
  return descriptor_of(lock.release());
}

bool is_mount_point(const fs::path& folder) {
  std::wstring volume(folder.native().size() + MAX_PATH, L'\0');
  std::error_code ignored;
  return ::GetVolumePathNameW(folder.c_str(), volume.data(), static_cast<DWORD>(volume.size())) &&
         fs::equivalent(folder, volume.c_str(), ignored);
}

}  // namespace plait
