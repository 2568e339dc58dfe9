#include "base/error.h"

#include <cstdio>
#include <cstdlib>

namespace plait {

void broken_invariant(const char* condition, const char* file, int line) {
  fmt::print(stderr, "plait has a bug: {} does not hold at {}:{}\n", condition, file, line);
  std::abort();
}

}  // namespace plait
