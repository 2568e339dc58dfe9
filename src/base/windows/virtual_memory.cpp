#include "base/virtual_memory.h"

#include "base/descriptors.h"
#include "base/windows/win32.h"

namespace plait {

void* reserve_memory(size_t bytes) {
  return ::VirtualAlloc(nullptr, bytes, MEM_RESERVE, PAGE_NOACCESS);
}

bool commit_memory(void* start, size_t bytes) {
  return ::VirtualAlloc(start, bytes, MEM_COMMIT, PAGE_READWRITE) != nullptr;
}

void release_memory(void* start, size_t /*bytes*/) { ::VirtualFree(start, 0, MEM_RELEASE); }

// Holds the file open in a way that keeps writers out. If one has it open already, this fails, and
// the file's times are all there is. A mapped file cannot be truncated in any case.
class FileMapping::Guard {
 public:
  explicit Guard(HANDLE file)
      : file_(own(::ReOpenFile(file, GENERIC_READ, kShareAll & ~FILE_SHARE_WRITE, 0))) {}

 private:
  OwnedHandle file_;
};

FileMapping::FileMapping(Descriptor file, size_t bytes, const std::filesystem::path& name)
    : guard_(std::make_unique<Guard>(handle_of(file))), bytes_(bytes) {
  const OwnedHandle section =
      own(::CreateFileMappingW(handle_of(file), nullptr, PAGE_READONLY, 0, 0, nullptr));
  if (section) {
    start_ = static_cast<std::byte*>(::MapViewOfFile(section.get(), FILE_MAP_READ, 0, 0, bytes));
  }
  if (start_ == nullptr) fail_to("map", name);
}

FileMapping::~FileMapping() { ::UnmapViewOfFile(start_); }

void FileMapping::prefetch(size_t offset, size_t bytes) const {
  WIN32_MEMORY_RANGE_ENTRY range{start_ + offset, bytes};
  ::PrefetchVirtualMemory(::GetCurrentProcess(), 1, &range, 0);
}

bool FileMapping::has_faulted() const { return false; }

bool FileMapping::take_news_of_writer() const { return false; }

}  // namespace plait
