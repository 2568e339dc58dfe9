#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "base/arena.h"
#include "base/child_process.h"
#include "base/mapped_file.h"
#include "base/partial_file.h"
#include "base/process.h"
#include "base/shared_library.h"
#include "base/units.h"
#include "base/windows/fused.h"
#include "base/windows/win32.h"
#include "support/errors.h"
#include "support/files.h"

namespace plait {
namespace {

TEST(Windows, CommitsOnlyWhatAnArenaIsAskedFor) {
  Arena arena(64 * kGiB, "a test", Arena::Commit::on_demand);
  arena.commit(3 * kMiB);
  MEMORY_BASIC_INFORMATION region{};
  ::VirtualQuery(arena.data(), &region, sizeof region);
  EXPECT_EQ(region.State, MEM_COMMIT);
  EXPECT_EQ(region.RegionSize, 4 * kMiB);
}

TEST(Windows, KeepsWritersOutOfAMappedFile) {
  const test::TempDir folder;
  const auto path = folder.write("weights", "a");
  {
    const MappedFile mapping(std::make_shared<const InputFile>(path));
    EXPECT_THAT(test::error_of([&] { return PartialFile(path); }),
                testing::StartsWith("Cannot write"));
  }
  PartialFile(path).append("b");
  EXPECT_EQ(read_file(path), "ab");
}

TEST(Windows, TakesTheFirstLibraryThatOpensAndSaysWhatIsMissing) {
  const std::vector<std::string> names = {"plait-absent.dll", "ucrtbase.dll"};
  double (*cube_root)(double) = nullptr;
  SharedLibrary(names).bind(cube_root, "cbrt");
  EXPECT_DOUBLE_EQ(cube_root(8), 2);
  EXPECT_EQ(test::error_of([&] { return SharedLibrary(std::span(names).first(1)); }),
            "plait-absent.dll is not installed");
}

TEST(Windows, ExpandsPathsAsPythonDoes) {
  set_environment("USERPROFILE", R"(C:\Users\Zoë)");
  EXPECT_EQ(expand_path(R"(~\a\%USERPROFILE%\100%)"), R"(C:\Users\Zoë\a\C:\Users\Zoë\100%)");
}

TEST(Windows, ReadsAChildsOutput) {
  ChildProcess child({own_executable().string(), "--gtest_list_tests", "--gtest_filter=*AChilds*"});
  EXPECT_THAT(child.read_until("Output\r\n").value(), testing::HasSubstr("Windows."));
}

// Short mantissas give many ties. std::fma() is the CPU's instruction wherever tests run.
TEST(Windows, FusesInSoftwareAsTheHardwareDoes) {
  std::mt19937_64 random(1);
  const auto draw = [&](int max_bits) {
    const int bits = 1 + random() % max_bits;
    const double mantissa = static_cast<double>(random() >> (64 - bits) | 1);
    return std::ldexp(random() % 2 ? mantissa : -mantissa, static_cast<int>(random() % 60) - 60);
  };
  for (int trial = 0; trial < 100'000; ++trial) {
    const float a = draw(24), b = draw(24), c = draw(24);
    ASSERT_EQ((fuse_in_software<double, std::uint64_t>(a, b, c)), std::fma(a, b, c));
    const double x = draw(53), y = draw(53), z = draw(53);
    ASSERT_EQ((fuse_in_software<__float128, unsigned __int128>(x, y, z)), std::fma(x, y, z));
  }
}

}  // namespace
}  // namespace plait
