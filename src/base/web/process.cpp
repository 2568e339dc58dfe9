// A module has no executable, terminal, signals, children or shared libraries.
#include "base/process.h"

#include <cstdlib>

#include "base/child_process.h"
#include "base/error.h"
#include "base/file_size_limit.h"
#include "base/shared_library.h"
#include "base/timed_child.h"

namespace plait {

std::filesystem::path own_executable() { return {}; }
std::filesystem::path running_executable() { return {}; }
std::filesystem::path own_module() { return {}; }
std::string executable_file_name(std::string_view name) { return std::string(name); }
std::vector<std::string> own_arguments() { return {}; }
int own_process_id() { return 1; }

std::optional<std::string> environment_variable(const std::string& name) {
  if (const char* value = std::getenv(name.c_str())) return value;
  return std::nullopt;
}

void set_environment(const std::string& name, const std::string& value) {
  ::setenv(name.c_str(), value.c_str(), /*overwrite=*/1);
}

std::string expand_path(std::string path) { return path; }

void ignore_broken_pipes_in_this_thread() {}
void survive_file_size_limit() {}
void call_in_forked_children(void (* /*function*/)()) {}
int times_continued() { return 0; }
bool stderr_takes_escapes() { return false; }
int stderr_columns() { return 0; }

ChildProcess::ChildProcess(const std::vector<std::string>& command) {
  fail("Cannot run {}: WebAssembly has no child processes.", command[0]);
}

ChildProcess::~ChildProcess() = default;
std::optional<int> ChildProcess::exit_status() { return status_; }

ChildAnswer ask_child(const std::vector<std::string>& /*command*/,
                      std::chrono::milliseconds /*limit*/) {
  return {ChildAnswer::Status::not_started};
}

std::string library_file_name(std::string_view name) { return std::string(name); }

SharedLibrary::SharedLibrary(std::span<const std::string> names) {
  fail("WebAssembly cannot load {}", names[0]);
}

void* SharedLibrary::find(const char* /*name*/) const { return handle_; }

}  // namespace plait
