// Where tests find their inputs.
#pragma once
#include <gtest/gtest.h>

#include <filesystem>
#include <string_view>

#include "support/temp_dir.h"

namespace plait::test {

std::filesystem::path fixture(std::string_view relative);      // Under tests/fixtures.
std::filesystem::path shared_data(std::string_view relative);  // May not exist.

}  // namespace plait::test

#define SKIP_WITHOUT(path) \
  if (!std::filesystem::exists(path)) GTEST_SKIP() << "needs the public test file " << (path)
