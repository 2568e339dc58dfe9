#include "base/child_process.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "base/posix/variant.h"

namespace plait {
namespace {

// Gives 0, or an error's number.
int spawn(const std::vector<std::string>& command, int input, int output, pid_t& id) {
  std::vector<std::string> words = command;
  std::vector<char*> arguments(words.size() + 1);
  for (size_t at = 0; at < words.size(); ++at) arguments[at] = words[at].data();
  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawnattr_t settings;
  ::posix_spawnattr_init(&settings);
  ::posix_spawnattr_setflags(&settings, POSIX_SPAWN_SETSID);
  const int error =
      ::posix_spawnp(&id, arguments[0], &files, &settings, arguments.data(), environment_block());
  ::posix_spawnattr_destroy(&settings);
  ::posix_spawn_file_actions_destroy(&files);
  return error;
}

}  // namespace

ChildProcess::ChildProcess(const std::vector<std::string>& command) {
  std::array<int, 2> down = {-1, -1};
  std::array<int, 2> up = {-1, -1};
  const bool has_pipes = open_pipe(down) && open_pipe(up);
  pid_t id = 0;
  const int error = has_pipes ? spawn(command, down[0], up[1], id) : errno;
  process_ = id;
  ::close(down[0]);
  ::close(up[1]);
  input_ = down[1];
  output_ = up[0];
  if (error == 0) return;
  ::close(input_);
  ::close(output_);
  fail("Cannot run {}: {}.", command[0], std::generic_category().message(error));
}

ChildProcess::~ChildProcess() {
  using namespace std::chrono_literals;
  ::close(input_);
  const auto start = std::chrono::steady_clock::now();
  while (!exit_status()) {
    if (std::chrono::steady_clock::now() > start + 3s) ::kill(process_, SIGKILL);
    std::this_thread::sleep_for(2ms);
  }
  ::close(output_);
}

std::optional<int> ChildProcess::exit_status() {
  int status = 0;
  if (!status_ && ::waitpid(process_, &status, WNOHANG) != 0) {
    status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }
  return status_;
}

}  // namespace plait
