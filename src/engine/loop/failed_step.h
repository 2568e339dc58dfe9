// What happens when a step throws, as when a GPU's driver is briefly out of memory. The step's work
// is done again, which changes no result. An EngineFailure is different: it is never retried.
#pragma once
#include <exception>
#include <string>

namespace plait::engine {

// A request ends with an error once this many of its steps have failed with no output in between.
inline constexpr int kMaxFailedSteps = 3;

inline std::string failed_step_error(const std::exception& fault) {
  return std::string("The engine failed: ") + fault.what();
}

}  // namespace plait::engine
