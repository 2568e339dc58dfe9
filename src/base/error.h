// Throwing errors for bad input, and stopping on broken invariants.
#pragma once
#include <fmt/core.h>

#include "plait/error.h"

namespace plait {

template <class Exception = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Exception(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void reject(std::string field, fmt::format_string<Args...> format, Args&&... args) {
  throw RequestError(std::move(field), fmt::format(format, std::forward<Args>(args)...));
}

// Refuses a request that is too long. Clients recognize this by its code or by its first words,
// and pick the numbers out of it, so those are written plainly. `format` continues the sentence.
template <class... Args>
[[noreturn]] void reject_as_too_long(std::string field, int max_tokens,
                                     fmt::format_string<Args...> format, Args&&... args) {
  throw RequestError(std::move(field),
                     fmt::format("This model's maximum context length is {} tokens, {}", max_tokens,
                                 fmt::format(format, std::forward<Args>(args)...)),
                     RequestError::kContextLengthExceeded);
}

[[noreturn]] void broken_invariant(const char* condition, const char* file, int line);

}  // namespace plait

// For bugs only: no input may be able to trip it. Active in every build.
#define PLAIT_CHECK(condition) \
  ((condition) ? void() : ::plait::broken_invariant(#condition, __FILE__, __LINE__))
