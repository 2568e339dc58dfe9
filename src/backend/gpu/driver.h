// What the GPU executor needs of a driver: memory, and commands that are recorded once.
#pragma once
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace plait::backend::gpu {

// Every Vulkan device allows these limits, except for the bindings, which are checked.
inline constexpr int kGroupThreads = 128;
inline constexpr int kMaxGroups = 65535;  // This holds along each axis.
inline constexpr int kMaxBindings = 8;
inline constexpr int kMaxConstants = 12;
inline constexpr int kMaxParameterBytes = 128;
inline constexpr int kBindingAlignment = 256;

enum class DeviceKind { discrete, integrated, software };

// What kernels may use. Each level includes those before it. Vulkan calls the use of tensor cores
// "cooperative matrix". The last level adds cuda/kernels/, for compute capability 8.0 and later.
enum class Features { baseline, subgroups, integer_dot, tensor_cores, native };

struct DeviceInfo {
  std::string name;     // "NVIDIA GeForce RTX 4090"
  std::string driver;   // It includes the version.
  std::string problem;  // It says why the device cannot be opened, and is empty if it can.
  DeviceKind kind = DeviceKind::discrete;
  std::array<std::uint8_t, 16> uuid{};  // A card has the same one under both drivers.

  std::int64_t total_bytes = 0;
  // What was free when the device was listed, or the total if the driver does not say.
  std::int64_t free_bytes = 0;
  bool shares_host_memory = false;

  // It is a multiple of kBindingAlignment. A buffer of this size can be bound whole.
  std::int64_t max_buffer_bytes = 0;
  Features features = Features::baseline;
  int subgroup_size = 0;  // It is a power of two from 4 to 128, or 0 with the baseline features.
  bool has_half_fragments = false;  // Vulkan's tensor cores also take half floats.
  // Only CUDA reports these two: its SMs, and the most dynamic shared memory that a group may take.
  int cores = 0;
  int max_shared_bytes = 0;
};

enum class Memory {
  device,
  upload,    // The host writes it, and must not read it, which may be very slow.
  readback,  // The host reads it, and may write it.
};

// Its contents are undefined at first. Kernels can bind every kind of memory, but may not read the
// host's where they or pending commands write it. What a kernel leaves of such a binding is
// undefined.
class Buffer {
 public:
  virtual ~Buffer() = default;

  virtual std::int64_t bytes() const = 0;
  // Returns null for Memory::device. Do not touch what submitted commands use until wait() returns.
  virtual std::byte* host() const = 0;
};

// A range is never empty. Both numbers are multiples of 4, and a binding's offset is a multiple of
// kBindingAlignment.
struct Range {
  const Buffer* buffer = nullptr;
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
};

inline Range whole(const Buffer& buffer) { return {&buffer, 0, buffer.bytes()}; }

struct Dispatch {
  std::string_view kernel;  // "norm" for kernels/norm.comp, or else for cuda/kernels/norm.cu.
  std::vector<std::uint32_t> constants;
  std::vector<Range> bindings;  // These are all that the kernel declares. They may overlap.
  std::vector<std::byte> parameters;
  std::array<int, 3> groups = {1, 1, 1};  // Each is from 1 to kMaxGroups.
  // Only a native kernel may change these two. The second is its dynamic shared memory.
  int threads = kGroupThreads;
  int shared_bytes = 0;
};

// `fields` is a struct of 32-bit numbers, as in the kernel's PARAMETERS.
template <class Fields>
std::vector<std::byte> parameters_of(const Fields& fields) {
  static_assert(sizeof(Fields) % 4 == 0 && sizeof(Fields) <= kMaxParameterBytes);
  const auto bytes = std::as_bytes(std::span(&fields, 1));
  return {bytes.begin(), bytes.end()};
}

struct Copy {
  Range from;
  Range to;  // It is as long as `from`, and does not overlap it.
};

struct Fill {
  Range range;
  std::uint32_t word = 0;
};

// Commands between two barriers may run in any order, or at once. A recording has one at each end.
struct Barrier {};

using Command = std::variant<Dispatch, Copy, Fill, Barrier>;

// A Vulkan command buffer or a CUDA graph. It must not be submitted once one of its buffers is
// gone.
class Recording {
 public:
  virtual ~Recording() = default;
};

// Use it from one thread at a time. It must outlive its buffers and recordings, whose destructors
// wait for submitted work. Failures are Errors. Once the device is lost, every call throws
// EngineFailure.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;

  // Allocates up to max_buffer_bytes. Drivers allow few buffers, perhaps 4,096, so put many things
  // in one. `purpose` names the buffer in errors, as in "the KV cache".
  virtual std::unique_ptr<Buffer> allocate(std::int64_t bytes, Memory memory,
                                           std::string_view purpose) = 0;

  // This is slow the first time that it meets a kernel with those constants.
  virtual std::unique_ptr<Recording> record(std::span<const Command> commands) = 0;

  // Returns at once, unless this same recording is still pending. Recordings run in the order of
  // submission. Some systems reset a GPU that spends two seconds on one of them.
  virtual void submit(const Recording& recording) = 0;

  // Waits for all that was submitted. The device counts as lost if that takes far too long.
  virtual void wait() = 0;
  // As wait(), but this many of the latest submissions may go on running.
  virtual void wait_for_all_but(int /*latest*/) { wait(); }
};

struct DeviceList {
  std::vector<DeviceInfo> devices;
  std::string problem;  // It says why there are none: "libcuda.so.1 is not installed".
};

// A device may outlive its driver.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual DeviceList list() = 0;  // Does not throw.

  // CUDA's kernels always use integer dot products, so there `limit` goes no lower.
  virtual std::unique_ptr<Device> open(int index, Features limit = Features::native) = 0;
};

// Each loads the system's library when first used. In a build without it, the list says so.
// They follow the variables of driver_options.h.
std::unique_ptr<Driver> make_vulkan_driver();
std::unique_ptr<Driver> make_cuda_driver();

}  // namespace plait::backend::gpu
