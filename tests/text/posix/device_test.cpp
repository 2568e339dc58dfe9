#include <gmock/gmock.h>

#include "support/errors.h"
#include "support/files.h"
#include "text/tokenizer.h"

namespace plait::text {
namespace {

TEST(Tokenizer, FollowsNoLinkToADevice) {
  const test::TempDir folder;
  std::filesystem::create_symlink("/dev/zero", folder.path() / "tokenizer.model");
  EXPECT_THAT(test::error_of([&] { Tokenizer::load(folder.path()); }),
              testing::HasSubstr("tokenizer.model is not a regular file"));
}

}  // namespace
}  // namespace plait::text
