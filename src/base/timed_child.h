// Gets one line from a child process that may crash or hang.
#pragma once
#include <chrono>
#include <string>
#include <string_view>
#include <vector>

namespace plait {

struct ChildAnswer {
  enum class Status { answered, not_started, crashed, ended, timed_out };

  Status status;
  std::string line;
};

// Runs `command`, whose first word is a path. It is safe in a process with threads. The child has
// been ended when this returns, and its standard output is discarded.
ChildAnswer ask_child(const std::vector<std::string>& command, std::chrono::milliseconds limit);

// The child calls this first. It then dies with its parent, and leaves no core dump.
void begin_as_child();
// Exits without running destructors, in which a faulty library may hang. `line` has no newline.
[[noreturn]] void answer_parent(std::string_view line);

}  // namespace plait
