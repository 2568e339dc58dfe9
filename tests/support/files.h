// Where tests find their inputs.
#pragma once
#include <gtest/gtest.h>

#include <filesystem>
#include <string_view>

#include "support/temp_dir.h"

namespace plait::test {

// A file under tests/fixtures.
Path fixture(std::string_view relative);

// A public file that scripts/fetch_test_data.py downloads. It may not exist: see SKIP_WITHOUT.
Path shared_data(std::string_view relative);

}  // namespace plait::test

#define SKIP_WITHOUT(path) \
  if (!std::filesystem::exists(path)) GTEST_SKIP() << "needs the public test file " << (path)
