#include <gmock/gmock.h>

#include "base/shared_library.h"
#include "support/errors.h"

namespace plait {
namespace {

TEST(SharedLibrary, TakesTheFirstThatOpensAndSaysWhatIsMissing) {
  const std::vector<std::string> names = {"libplait-absent.so.1", "libm.so.6"};
  double (*cube_root)(double) = nullptr;
  SharedLibrary(names).bind(cube_root, "cbrt");
  EXPECT_DOUBLE_EQ(cube_root(8), 2);
  EXPECT_EQ(test::error_of([&] { SharedLibrary(names).bind(cube_root, "cube"); }),
            "libm.so.6 is too old: it lacks cube");
  EXPECT_EQ(test::error_of([&] { return SharedLibrary(std::span(names).first(1)); }),
            "libplait-absent.so.1 is not installed");
}

}  // namespace
}  // namespace plait
