#include "base/process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <initializer_list>

#include "base/file_size_limit.h"
#include "base/machine.h"
#include "base/sockets.h"
#include "base/stdout_columns.h"
#include "base/variables.h"

namespace plait {
namespace {

std::atomic<int> continue_signals = 0;

}  // namespace

std::filesystem::path own_module() {
  Dl_info module{};
  if (::dladdr(&continue_signals, &module) == 0 || module.dli_fname == nullptr) return {};
  std::error_code ignored;
  return std::filesystem::canonical(module.dli_fname, ignored);
}

std::string executable_file_name(std::string_view name) { return std::string(name); }

std::vector<std::string> arguments_of_main(int argc, char** argv) {
  return {argv + std::min(argc, 1), argv + argc};
}

std::string host_name() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

int own_process_id() { return ::getpid(); }

std::optional<std::string> environment_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value ? std::optional<std::string>(value) : std::nullopt;
}

void set_environment(const std::string& name, const std::string& value) {
  ::setenv(name.c_str(), value.c_str(), 1);
}

std::string expand_path(std::string path) {
  if (path == "~" || path.starts_with("~/")) path.replace(0, 1, home_from("HOME"));
  return expand_variables(std::move(path), "$");
}

void ignore_broken_pipes() { std::signal(SIGPIPE, SIG_IGN); }

void ignore_broken_pipes_in_this_thread() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

void survive_file_size_limit() {
  struct sigaction action {};
  if (::sigaction(SIGXFSZ, nullptr, &action) == 0 && action.sa_handler == SIG_DFL) {
    std::signal(SIGXFSZ, SIG_IGN);
  }
}

void call_in_forked_children(void (*function)()) { ::pthread_atfork(nullptr, nullptr, function); }

int times_continued() {
  [[maybe_unused]] static const int installed = [] {
    struct sigaction action {};
    action.sa_handler = [](int /*signal*/) { ++continue_signals; };
    action.sa_flags = SA_RESTART;
    return ::sigaction(SIGCONT, &action, nullptr);
  }();
  return continue_signals;
}

void prepare_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // open() takes the lowest free number.
    if (::fcntl(stream, F_GETFD) < 0)
      ::open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

bool stdin_is_terminal() { return ::isatty(STDIN_FILENO) == 1; }
bool stdout_is_terminal() { return ::isatty(STDOUT_FILENO) == 1; }

bool stderr_takes_escapes() {
  const char* terminal = std::getenv("TERM");
  return ::isatty(STDERR_FILENO) == 1 && (!terminal || std::string_view(terminal) != "dumb");
}

static int columns_of(int stream) {
  winsize size{};
  return ::ioctl(stream, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

int stdout_columns() { return columns_of(STDOUT_FILENO); }
int stderr_columns() { return columns_of(STDERR_FILENO); }

bool listeners_need_address_reuse() { return true; }

void raise_open_file_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  const rlim_t current = limit.rlim_cur;
  // macOS states no hard limit, yet refuses a soft one that is too high.
  for (limit.rlim_cur = limit.rlim_max; limit.rlim_cur > current; limit.rlim_cur /= 2) {
    if (::setrlimit(RLIMIT_NOFILE, &limit) == 0) return;
  }
}

}  // namespace plait
