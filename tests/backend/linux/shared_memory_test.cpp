// What the GPU back end does differently where the GPU uses main memory.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backend/gpu/gpu_backend.h"
#include "backend/gpu/workspace.h"
#include "base/file.h"
#include "base/units.h"
#include "program/builder.h"
#include "program/compile.h"

namespace plait::backend::gpu {
namespace {

// It runs nothing, and only its host buffers have memory.
struct SizingDevice final : Device {
  struct Sized final : Buffer {
    std::int64_t bytes() const override { return size; }
    std::byte* host() const override { return memory.data(); }

    std::int64_t size = 0;
    mutable std::vector<std::byte> memory;
  };

  explicit SizingDevice(DeviceKind kind) : described{.kind = kind, .max_buffer_bytes = kGiB} {}

  const DeviceInfo& info() const override { return described; }
  std::unique_ptr<Buffer> allocate(std::int64_t bytes, Memory memory,
                                   std::string_view /*purpose*/) override {
    largest = std::max(largest, bytes);
    if (stops) throw std::length_error("The test has seen enough.");
    auto buffer = std::make_unique<Sized>();
    buffer->size = bytes;
    if (memory != Memory::device) buffer->memory.resize(bytes);
    return buffer;
  }
  std::unique_ptr<Recording> record(std::span<const Command> /*commands*/) override {
    return std::make_unique<Recording>();
  }
  void submit(const Recording& /*recording*/) override {}
  void wait() override {}

  DeviceInfo described;
  std::int64_t largest = 0;
  bool stops = false;
};

struct WeightsOfAFile final : program::WeightSource {
  explicit WeightsOfAFile(const std::filesystem::path& path) : file(path) {}
  void read(const program::Weight& /*weight*/, int /*first_panel*/,
            std::span<std::byte> out) const override {
    file.read_at(0, out.first(16));
  }

  InputFile file;
};

program::Program attention_on_a_table(int vocabulary) {
  program::Builder b;
  const program::ValueId x = b.embed_tokens({"table"}, vocabulary, 1024);
  b.output("out", b.attention(x, x, x, {8, 8, 128, 1}, {.frequencies = {1}}));
  return program::compile(std::move(b).finish());
}

bool is_in_page_cache(const std::filesystem::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY);
  void* start = ::mmap(nullptr, 1, PROT_READ, MAP_SHARED, descriptor, 0);
  unsigned char is_resident = 0;
  ::mincore(start, 1, &is_resident);
  ::munmap(start, 1);
  ::close(descriptor);
  return (is_resident & 1) != 0;
}

class SharedMemory : public testing::Test {
 protected:
  SharedMemory() { write_file(path, std::string(kMiB, 'x')); }
  ~SharedMemory() override { std::filesystem::remove(path); }

  ThreadPool pool{1};
  // The temporary folder is often a tmpfs, whose files never leave the page cache.
  std::filesystem::path path = "weights-" + std::to_string(::getpid());
};

TEST_F(SharedMemory, WeightsAndTheCacheComeInBuffersOf256MiB) {
  for (const auto kind : {DeviceKind::integrated, DeviceKind::discrete}) {
    const auto device = std::make_shared<SizingDevice>(kind);
    const program::Program small = attention_on_a_table(32);
    const auto weights = std::make_shared<GpuWeights>(device, small, WeightsOfAFile(path), pool,
                                                      Backend::LoadOptions());
    // A page takes 64 KiB.
    const Workspace space(
        device, small, weights,
        {.step_tokens = 1, .picked_rows = 1, .pages = 16384, .context_tokens = 16}, {});
    EXPECT_EQ(device->largest, kind == DeviceKind::integrated ? 256 * kMiB : kGiB);

    device->largest = 0;
    device->stops = true;
    EXPECT_THROW(make_gpu_backend(device, pool)
                     ->load(attention_on_a_table(1 << 20), WeightsOfAFile(path), {}),
                 std::length_error);
    EXPECT_EQ(device->largest, kind == DeviceKind::integrated ? 256 * kMiB : kGiB);
  }
}

TEST_F(SharedMemory, UploadedFilesLeaveThePageCache) {
  const int descriptor = ::open(path.c_str(), O_RDONLY);
  ::posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
  ::close(descriptor);
  if (is_in_page_cache(path)) GTEST_SKIP() << "needs a file system that is not in memory";
  for (const auto kind : {DeviceKind::discrete, DeviceKind::integrated}) {
    make_gpu_backend(std::make_shared<SizingDevice>(kind), pool)
        ->load(attention_on_a_table(32), WeightsOfAFile(path), {});
    EXPECT_EQ(is_in_page_cache(path), kind == DeviceKind::discrete);
  }
}

}  // namespace
}  // namespace plait::backend::gpu
