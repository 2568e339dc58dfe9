// What the GPU executor needs of Vulkan or CUDA: memory, and commands that are recorded once.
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

// Every Vulkan device allows these, but for the bindings, which are checked.
inline constexpr int kGroupThreads = 128;
inline constexpr int kMaxGroups = 65535;  // Along each axis.
inline constexpr int kMaxBindings = 8;
inline constexpr int kMaxConstants = 12;
inline constexpr int kMaxParameterBytes = 128;
inline constexpr int kBindingAlignment = 256;

enum class DeviceKind { discrete, integrated, software };

// What kernels may use. Each level includes those before it.
enum class Features { baseline, subgroups, integer_dot, matrix_units };

struct DeviceInfo {
  std::string name;     // "NVIDIA GeForce RTX 4090"
  std::string driver;   // With its version.
  std::string problem;  // Why the device cannot be opened. Empty if it can.
  DeviceKind kind = DeviceKind::discrete;
  std::array<std::uint8_t, 16> uuid{};  // One card has the same under both drivers.

  std::int64_t total_bytes = 0;
  std::int64_t free_bytes = 0;  // When it was listed. The total, if the driver does not say.
  bool shares_host_memory = false;

  std::int64_t max_buffer_bytes = 0;  // A multiple of kBindingAlignment. Binds as a whole.
  Features features = Features::baseline;
  int subgroup_size = 0;  // A power of two from 4 to 128. 0 with the baseline.
};

enum class Memory {
  device,
  upload,    // The host writes it, and must not read it, which may be very slow.
  readback,  // The host reads it, and may write it.
};

// Holds anything at first. Kernels can bind every kind.
class Buffer {
 public:
  virtual ~Buffer() = default;

  virtual std::int64_t bytes() const = 0;
  // Null for Memory::device. Not to be touched where submitted commands use it, until wait().
  virtual std::byte* host() const = 0;
};

// Not empty. Both numbers are multiples of 4, and a binding's offset one of kBindingAlignment.
struct Range {
  const Buffer* buffer = nullptr;
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
};

inline Range whole(const Buffer& buffer) { return {&buffer, 0, buffer.bytes()}; }

struct Dispatch {
  std::string_view kernel;  // "norm" for kernels/norm.comp.
  std::vector<std::uint32_t> constants;
  std::vector<Range> bindings;  // All that the kernel declares. They may overlap.
  std::vector<std::byte> parameters;
  std::array<int, 3> groups = {1, 1, 1};  // Each from 1 to kMaxGroups.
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
  Range to;  // As long as `from`, and apart from it.
};

struct Fill {
  Range range;
  std::uint32_t word = 0;
};

// Commands between two barriers may run in any order, or at once. A recording has one at each end.
struct Barrier {};

using Command = std::variant<Dispatch, Copy, Fill, Barrier>;

// A command buffer or a graph. It must not be submitted once one of its buffers is gone.
class Recording {
 public:
  virtual ~Recording() = default;
};

// For one thread at a time. Outlives its buffers and recordings, whose destructors wait for
// submitted work. Failures are Errors. Once the device is lost, every call throws EngineFailure.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;

  // Up to max_buffer_bytes. Drivers allow few buffers, perhaps 4,096, so put many things in one.
  // `purpose` is for the error: "the KV cache".
  virtual std::unique_ptr<Buffer> allocate(std::int64_t bytes, Memory memory,
                                           std::string_view purpose) = 0;

  // Slow the first time that it meets a kernel with those constants.
  virtual std::unique_ptr<Recording> record(std::span<const Command> commands) = 0;

  // Returns at once. Recordings run in the order of submission. Some systems reset a GPU that
  // spends two seconds on one of them.
  virtual void submit(const Recording& recording) = 0;

  // For all that was submitted. Gives the device up for lost if that takes far too long.
  virtual void wait() = 0;
};

struct DeviceList {
  std::vector<DeviceInfo> devices;
  std::string problem;  // Why there are none: "libcuda.so.1 is not installed".
};

// Devices do not need their driver to stay.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual DeviceList list() = 0;  // Does not throw.

  // CUDA's kernels always use integer dot products, so there `most` can only rule out matrix units.
  virtual std::unique_ptr<Device> open(int index, Features most = Features::matrix_units) = 0;
};

// Each loads the system's library when first used. In a build without it, the list says so.
// They follow the variables of driver_options.h.
std::unique_ptr<Driver> make_vulkan_driver();
std::unique_ptr<Driver> make_cuda_driver();

}  // namespace plait::backend::gpu
