// Starts another program, and watches it.
#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace plait {

// It has a session of its own, so the terminal's signals do not reach it. Its standard input and
// output are pipes to this process: the end of its input tells it that this one is gone.
class ChildProcess {
 public:
  explicit ChildProcess(const std::vector<std::string>& command);  // Searches PATH, or throws.
  ~ChildProcess();  // Ends its input and waits. One that stays for seconds is killed.
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  // Gives its output, up to a read that ends in `last`, or nothing if the output ends first.
  std::optional<std::string> read_until(std::string_view last) const;

  // Gives nothing while it runs. As in a shell, a signal that ended it gives 128 plus its number.
  std::optional<int> exit_status();

 private:
  std::intptr_t process_ = 0;  // Its id, or on Windows its handle.
  Descriptor input_ = kNoDescriptor;
  Descriptor output_ = kNoDescriptor;
  std::optional<int> status_;
};

}  // namespace plait
