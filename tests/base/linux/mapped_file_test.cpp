#include "base/mapped_file.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

namespace plait {
namespace {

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

}  // namespace
}  // namespace plait
