// Files that another process changes while they are mapped or read.
#include "base/mapped_file.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>

#include "base/digest.h"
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

TEST(MappingOnTmpfs, NoticesAWriteThroughAnotherMapping) {
  const std::string path = "/dev/shm/plait-test-" + std::to_string(::getpid());
  write_file(path, std::string(4096, 'a'));
  MappedFile mapping(std::make_shared<const InputFile>(path));
  mapping.fetch(0, 4096);

  const int writer = ::open(path.c_str(), O_RDWR);
  void* start = ::mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, writer, 0);
  auto* bytes = static_cast<volatile char*>(start);
  bytes[0] = static_cast<char>(bytes[1] + 1);  // After a read, the write causes no page fault.
  ::munmap(start, 4096);
  ::close(writer);
  EXPECT_EQ(mapping.check(), MappedFile::State::changed);
  ::unlink(path.c_str());
}

// The values are those of xxHash's own Python package.
TEST(Xxh3, IsTheSameWholeAndInParts) {
  EXPECT_EQ(xxh3(""), 0x2D06800538D394C2U);
  const std::string text(300'000, 'a');
  EXPECT_EQ(xxh3(text), 0x992858186C1E2E2AU);
  const test::TempDir folder;
  EXPECT_EQ(xxh3_of_file(folder.write("text", text)), 0x992858186C1E2E2AU);
}

}  // namespace
}  // namespace plait
