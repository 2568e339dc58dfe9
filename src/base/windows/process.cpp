#include "base/process.h"

#include <cstdlib>

#include "base/file_size_limit.h"
#include "base/sockets.h"
#include "base/variables.h"
#include "base/windows/win32.h"

// This must follow windows.h.
#include <shellapi.h>

namespace plait {
namespace {

constexpr DWORD kMaxWideText = 32768;  // No path and no variable is longer.

std::filesystem::path file_of(HMODULE module) {
  std::wstring path(kMaxWideText, L'\0');
  path.resize(::GetModuleFileNameW(module, path.data(), kMaxWideText));
  return path;
}

}  // namespace

std::filesystem::path own_executable() { return file_of(nullptr); }

std::filesystem::path running_executable() { return own_executable(); }

std::filesystem::path own_module() {
  HMODULE module = nullptr;
  ::GetModuleHandleExW(
      GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
      reinterpret_cast<const wchar_t*>(&kMaxWideText), &module);
  return file_of(module);
}

std::string executable_file_name(std::string_view name) { return std::string(name) + ".exe"; }

std::vector<std::string> own_arguments() {
  int count = 0;
  wchar_t** words = ::CommandLineToArgvW(::GetCommandLineW(), &count);
  std::vector<std::string> arguments;
  for (int at = 1; at < count; ++at) arguments.push_back(from_wide(words[at]));
  ::LocalFree(words);
  return arguments;
}

// The C runtime expands wildcards, as in a prompt of "?", and may lose characters.
std::vector<std::string> arguments_of_main(int /*argc*/, char** /*argv*/) {
  return own_arguments();
}

int own_process_id() { return static_cast<int>(::GetCurrentProcessId()); }

std::optional<std::string> environment_variable(const std::string& name) {
  const std::wstring wide_name = to_wide(name);
  std::wstring value(::GetEnvironmentVariableW(wide_name.c_str(), nullptr, 0), L'\0');
  if (value.empty()) return std::nullopt;
  ::GetEnvironmentVariableW(wide_name.c_str(), value.data(), static_cast<DWORD>(value.size()));
  return from_wide(value.c_str());
}

void set_environment(const std::string& name, const std::string& value) {
  ::_wputenv(to_wide(name + "=" + value).c_str());  // It also sets the system's copy.
}

std::string expand_path(std::string path) {
  if (path == "~" || path.starts_with("~/") || path.starts_with("~\\")) {
    path.replace(0, 1, home_from("USERPROFILE"));
  }
  return expand_variables(std::move(path), "$%");
}

// Windows has no SIGPIPE, SIGXFSZ, SIGCONT or fork(), and no limit on handles to speak of.
void ignore_broken_pipes() {}
void ignore_broken_pipes_in_this_thread() {}
void survive_file_size_limit() {}
void call_in_forked_children(void (* /*function*/)()) {}
int times_continued() { return 0; }
void raise_open_file_limit() {}

bool listeners_need_address_reuse() { return false; }

}  // namespace plait
