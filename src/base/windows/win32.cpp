#include "base/windows/win32.h"

namespace plait {

std::wstring to_wide(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  const int size = static_cast<int>(text.size());
  wide.resize(::MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

std::string from_wide(std::wstring_view text) {
  std::string bytes(3 * text.size(), '\0');
  const int size = static_cast<int>(text.size());
  bytes.resize(::WideCharToMultiByte(CP_UTF8, 0, text.data(), size, bytes.data(), 3 * size, nullptr,
                                     nullptr));
  return bytes;
}

bool is_console(HANDLE handle) {
  DWORD mode = 0;
  return ::GetConsoleMode(handle, &mode) != 0;
}

}  // namespace plait
