// Lets tests check what an error tells the user.
#pragma once
#include <string>

#include "plait/error.h"

namespace plait::test {

// Use as EXPECT_THAT(error_of([&] { ... }), HasSubstr("...")).
template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

}  // namespace plait::test
