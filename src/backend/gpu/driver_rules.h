// What all drivers check, and how they say that something failed.
#pragma once
#include "backend/gpu/driver_options.h"
#include "base/error.h"

namespace plait::backend::gpu {

// Throws unless `index` is in the list and has no problem. `api` is a name such as "Vulkan".
void check_can_open(std::string_view api, const DeviceList& list, int index);

// Stops the process if a command breaks the rules of driver.h, which a GPU would not notice.
void check_commands(std::span<const Command> commands);

// Weights and pools are split into buffers of this size where they can be. On an integrated GPU,
// larger ones may fail while there is memory enough.
std::int64_t preferred_buffer_bytes(const DeviceInfo& info);

void check_buffer_size(const DeviceInfo& info, std::int64_t bytes, std::string_view purpose);

[[noreturn]] void fail_to_allocate(const DeviceInfo& info, std::int64_t bytes, Memory memory,
                                   std::string_view purpose);

// Remembers that a device was lost, and why.
class Health {
 public:
  explicit Health(std::string device_name) : device_name_(std::move(device_name)) {}

  void check() const;  // This and the next two throw EngineFailure.
  [[noreturn]] void lose(std::string_view cause);
  [[noreturn]] void give_up(std::chrono::milliseconds waited);

  // A hung device may still be at work. Nothing of it can be freed, and trying would block.
  bool is_hung() const { return is_hung_; }

 private:
  std::string device_name_;
  std::string failure_;
  bool is_hung_ = false;
};

// Destructors call this. It waits, and returns whether the device's objects may be freed.
bool wait_to_free(Device& device, const Health& health) noexcept;

}  // namespace plait::backend::gpu
