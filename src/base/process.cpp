#include "base/process.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <initializer_list>
#include <string_view>

#include "base/file.h"

namespace plait {
namespace {

std::atomic<int> continue_signals = 0;

}  // namespace

std::filesystem::path own_executable() { return std::filesystem::read_symlink("/proc/self/exe"); }

std::vector<std::string> own_arguments() {
  const std::string line = read_file("/proc/self/cmdline");
  std::vector<std::string> arguments;
  for (size_t end = line.find('\0'); end != line.npos && end + 1 < line.size();
       end = line.find('\0', end + 1)) {
    arguments.emplace_back(&line[end + 1]);
  }
  return arguments;
}

int own_process_id() { return ::getpid(); }

void set_environment(const std::string& name, const std::string& value) {
  ::setenv(name.c_str(), value.c_str(), 1);
}

void ignore_broken_pipes() { std::signal(SIGPIPE, SIG_IGN); }

int times_continued() {
  [[maybe_unused]] static const int installed = [] {
    struct sigaction action {};
    action.sa_handler = [](int /*signal*/) { ++continue_signals; };
    action.sa_flags = SA_RESTART;
    return ::sigaction(SIGCONT, &action, nullptr);
  }();
  return continue_signals;
}

void reserve_standard_streams() {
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

void raise_open_file_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);  // If refused, the old limit still works.
}

}  // namespace plait
