// base/log.h without spdlog.
#include "base/log.h"

namespace plait::log {

bool enabled(Level level) { return level >= Level::warning; }

void write(Level level, std::string_view message) {
  if (enabled(level)) fmt::print(stderr, "{}\n", message);
}

}  // namespace plait::log
