// What the files of this folder share.
#pragma once
#include <windows.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace plait {

inline HANDLE handle_of(Descriptor file) { return reinterpret_cast<HANDLE>(file); }
inline Descriptor descriptor_of(HANDLE handle) { return reinterpret_cast<Descriptor>(handle); }

struct HandleCloser {
  void operator()(HANDLE handle) const {
    const DWORD error = ::GetLastError();
    ::CloseHandle(handle);
    ::SetLastError(error);
  }
};
using OwnedHandle = std::unique_ptr<void, HandleCloser>;

// Some calls fail with null and others with INVALID_HANDLE_VALUE. Both give null here.
inline OwnedHandle own(HANDLE handle) {
  return OwnedHandle(handle == INVALID_HANDLE_VALUE ? nullptr : handle);
}

// This is ERROR_DIRECTORY_NOT_SUPPORTED, which MinGW's headers lack.
inline constexpr DWORD kIsADirectory = 336;

inline constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

std::wstring to_wide(std::string_view text);
std::string from_wide(std::wstring_view text);

bool is_console(HANDLE handle);

}  // namespace plait
