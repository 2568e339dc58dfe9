// tests/e2e/test_scripts.py also runs these two without the public files, to see a skip reported.
#include "support/files.h"

namespace plait {
namespace {

TEST(Skipping, FixturesAreAlwaysThere) {
  EXPECT_TRUE(std::filesystem::exists(test::fixture("models/llama/config.json")));
}

TEST(Skipping, APublicFileIsWhole) {
  const auto path = test::shared_data("text/wiki.test.raw");
  SKIP_WITHOUT(path);
  EXPECT_EQ(std::filesystem::file_size(path), 1'290'590U);
}

}  // namespace
}  // namespace plait
