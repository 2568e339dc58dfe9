#include "base/process.h"

#include <sys/resource.h>
#include <unistd.h>

namespace plait {

bool stdout_is_terminal() { return ::isatty(STDOUT_FILENO) == 1; }

void raise_open_file_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);  // If refused, the old limit still works.
}

}  // namespace plait
