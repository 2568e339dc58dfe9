#include "base/timed_child.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <thread>

#include "base/descriptors.h"
#include "base/posix/variant.h"

namespace plait {
namespace {

// Libraries print to the standard streams, so the answer has a descriptor of its own.
constexpr int kAnswerDescriptor = 3;

// Gives 0 if it fails. The child has a session of its own, so the terminal's signals miss it.
pid_t spawn_answering(std::vector<std::string> words, int answer) {
  std::vector<char*> arguments(words.size() + 1);
  for (size_t at = 0; at < words.size(); ++at) arguments[at] = words[at].data();
  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_adddup2(&files, answer, kAnswerDescriptor);
  ::posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawnattr_t settings;
  ::posix_spawnattr_init(&settings);
  ::posix_spawnattr_setflags(&settings, POSIX_SPAWN_SETSID);
  pid_t id = 0;
  const int error =
      ::posix_spawn(&id, arguments[0], &files, &settings, arguments.data(), environment_block());
  ::posix_spawnattr_destroy(&settings);
  ::posix_spawn_file_actions_destroy(&files);
  return error == 0 ? id : 0;
}

ChildAnswer read_answer(int descriptor, std::chrono::milliseconds limit) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + limit;
  std::string text;
  std::array<char, 4096> buffer{};
  while (!text.ends_with('\n')) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    pollfd watched{descriptor, POLLIN, 0};
    const int ready = ::poll(&watched, 1, left > 0 ? static_cast<int>(left) : 0);
    if (ready == 0) return {ChildAnswer::Status::timed_out};
    const ssize_t count = ready < 0 ? -1 : ::read(descriptor, buffer.data(), buffer.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return {ChildAnswer::Status::ended};
    text.append(buffer.data(), count);
  }
  text.pop_back();
  return {ChildAnswer::Status::answered, text};
}

// Returns the signal that ended the child, or 0. A process that is stuck in a kernel driver does
// not die even of SIGKILL, so the wait has a limit.
int reap_child(pid_t id) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 5s;
  int status = 0;
  while (::waitpid(id, &status, WNOHANG) == 0 && std::chrono::steady_clock::now() < deadline) {
    ::kill(id, SIGKILL);
    std::this_thread::sleep_for(1ms);
  }
  return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

}  // namespace

ChildAnswer ask_child(const std::vector<std::string>& command, std::chrono::milliseconds limit) {
  std::array<int, 2> ends = {-1, -1};
  if (!open_pipe(ends)) return {ChildAnswer::Status::not_started};
  const pid_t id = spawn_answering(command, ends[1]);
  ::close(ends[1]);
  ChildAnswer answer =
      id == 0 ? ChildAnswer{ChildAnswer::Status::not_started} : read_answer(ends[0], limit);
  ::close(ends[0]);
  const int cause = id == 0 ? 0 : reap_child(id);
  // The other signals come from outside, as from the OOM killer.
  const bool is_fault = cause == SIGSEGV || cause == SIGBUS || cause == SIGABRT ||
                        cause == SIGILL || cause == SIGFPE || cause == SIGTRAP;
  if (answer.status == ChildAnswer::Status::ended && is_fault) {
    answer.status = ChildAnswer::Status::crashed;
  }
  return answer;
}

void begin_as_child() {
  die_with_parent();
  const rlimit none{0, 0};
  ::setrlimit(RLIMIT_CORE, &none);
  ::fcntl(kAnswerDescriptor, F_SETFD, FD_CLOEXEC);
}

void answer_parent(std::string_view line) {
  ::_exit(write_all(kAnswerDescriptor, std::string(line) + '\n') ? 0 : 1);
}

}  // namespace plait
