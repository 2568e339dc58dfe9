// Files that another process changes while they are mapped or read.
#include "base/mapped_file.h"

#include <gmock/gmock.h>

#include <fstream>

#include "support/errors.h"
#include "support/files.h"

namespace plait {
namespace {

class Mapping : public testing::Test {
 protected:
  static constexpr int kBytes = 1 << 17;

  void overwrite(std::int64_t offset, char byte) const {
    std::fstream(path_, std::ios::in | std::ios::out | std::ios::binary).seekp(offset).put(byte);
  }

  test::TempDir folder_;
  std::filesystem::path path_ = folder_.write("weights", std::string(kBytes, 'a'));
  MappedFile mapping_{std::make_shared<const InputFile>(path_)};
  MappedFile::Part part_ = mapping_.fetch(32, kBytes - 32);
};

TEST_F(Mapping, SurvivesARenameOverItsFileAndADeletion) {
  std::filesystem::rename(folder_.write("other", std::string(kBytes, 'b')), path_);
  EXPECT_EQ(mapping_.check(), MappedFile::State::unchanged);
  std::filesystem::remove(path_);
  EXPECT_EQ(mapping_.check(), MappedFile::State::unchanged);
  EXPECT_EQ(part_.bytes.back(), std::byte{'a'});
}

TEST_F(Mapping, NoticesAWriteWhoseTimeWasSetBack) {
  const auto time = last_write_time(path_);
  overwrite(kBytes - 1, 'b');
  last_write_time(path_, time);
  EXPECT_EQ(mapping_.check(), MappedFile::State::changed);
  overwrite(kBytes - 1, 'a');
  EXPECT_EQ(mapping_.check(), MappedFile::State::changed);
}

TEST_F(Mapping, ReportsAWriteThatWasUndoneOnce) {
  overwrite(100, 'b');
  overwrite(100, 'a');
  EXPECT_EQ(mapping_.check(), MappedFile::State::rewritten);
  EXPECT_EQ(mapping_.check(), MappedFile::State::unchanged);
}

TEST_F(Mapping, ReadsZerosAfterATruncationAndSaysSo) {
  resize_file(path_, 0);
  EXPECT_EQ(part_.bytes.back(), std::byte{0});
  EXPECT_EQ(mapping_.check(), MappedFile::State::changed);
}

TEST_F(Mapping, APlainReadNoticesAWriteToo) {
  overwrite(100, 'b');
  std::vector<std::byte> bytes(8);
  EXPECT_THAT(test::error_of([&] { mapping_.file().read_at(0, bytes); }),
              testing::HasSubstr("was written to while it was being read"));
}

}  // namespace
}  // namespace plait
