#include "backend/gpu/driver_rules.h"

#include "base/log.h"
#include "base/overloaded.h"

namespace plait::backend::gpu {
namespace {

void check_range(const Range& range, int alignment) {
  PLAIT_CHECK(range.buffer != nullptr);
  PLAIT_CHECK(range.offset >= 0 && range.offset % alignment == 0);
  PLAIT_CHECK(range.bytes > 0 && range.bytes % 4 == 0);
  PLAIT_CHECK(range.offset + range.bytes <= range.buffer->bytes());
}

void check_dispatch(const Dispatch& dispatch) {
  PLAIT_CHECK(dispatch.constants.size() <= kMaxConstants);
  PLAIT_CHECK(dispatch.bindings.size() <= kMaxBindings);
  PLAIT_CHECK(dispatch.parameters.size() <= kMaxParameterBytes);
  for (const Range& binding : dispatch.bindings) check_range(binding, kBindingAlignment);
  for (const int groups : dispatch.groups) PLAIT_CHECK(groups >= 1 && groups <= kMaxGroups);
  PLAIT_CHECK(dispatch.threads >= 32 && dispatch.threads <= 1024 && dispatch.threads % 32 == 0);
  PLAIT_CHECK(dispatch.shared_bytes >= 0);
}

void check_copy(const Copy& copy) {
  check_range(copy.from, 4);
  check_range(copy.to, 4);
  PLAIT_CHECK(copy.from.bytes == copy.to.bytes);
  PLAIT_CHECK(copy.from.buffer != copy.to.buffer ||
              std::abs(copy.from.offset - copy.to.offset) >= copy.to.bytes);
}

}  // namespace

void check_can_open(std::string_view api, const DeviceList& list, int index) {
  if (list.devices.empty()) fail("There is no {} device: {}.", api, list.problem);
  if (index < 0 || index >= std::ssize(list.devices)) {
    fail("There is no {} device {}: the last is {}. `plait devices` lists them.", api, index,
         list.devices.size() - 1);
  }
  const DeviceInfo& info = list.devices[index];
  if (!info.problem.empty()) fail("Cannot use {} through {}: {}.", info.name, api, info.problem);
}

void check_commands(std::span<const Command> commands) {
  for (const Command& command : commands) {
    std::visit(Overloaded{[](const Dispatch& dispatch) { check_dispatch(dispatch); },
                          [](const Copy& copy) { check_copy(copy); },
                          [](const Fill& fill) { check_range(fill.range, 4); }, [](Barrier) {}},
               command);
  }
}

std::int64_t preferred_buffer_bytes(const DeviceInfo& info) {
  return info.kind == DeviceKind::integrated ? std::min(info.max_buffer_bytes, 256 * kMiB)
                                             : info.max_buffer_bytes;
}

void check_buffer_size(const DeviceInfo& info, std::int64_t bytes, std::string_view purpose) {
  PLAIT_CHECK(bytes > 0);
  if (bytes <= info.max_buffer_bytes) return;
  fail(
      "{} allows buffers of up to {}, and one of {} is needed for {}. Lower --prefill-chunk-size "
      "or --context-window-size, or use another --device.",
      info.name, format_bytes(info.max_buffer_bytes), format_bytes(bytes), purpose);
}

void fail_to_allocate(const DeviceInfo& info, std::int64_t bytes, Memory memory,
                      std::string_view purpose) {
  if (memory != Memory::device) {
    fail("Cannot set aside {} of main memory for {} on {}. Lower --prefill-chunk-size.",
         format_bytes(bytes), purpose, info.name);
  }
  fail(
      "{} has no room for {} more for {}; {} of its {} were free at the start. Close other "
      "programs that use it, or lower --gpu-memory-utilization or --gpu-layers.",
      info.name, format_bytes(bytes), purpose, format_bytes(info.free_bytes),
      format_bytes(info.total_bytes));
}

void Health::check() const {
  if (!failure_.empty()) throw EngineFailure(failure_);
}

void Health::lose(std::string_view cause) {
  failure_ = fmt::format(
      "Lost the GPU, {}: {}. Start again. If it recurs, lower --prefill-chunk-size, since systems "
      "reset a GPU that stays busy for long, or use --device cpu.",
      device_name_, cause);
  throw EngineFailure(failure_);
}

void Health::give_up(std::chrono::milliseconds waited) {
  is_hung_ = true;
  lose(fmt::format("it gave no answer for {:.1f} s, the limit that PLAIT_GPU_TIMEOUT sets",
                   std::chrono::duration<double>(waited).count()));
}

bool wait_to_free(Device& device, const Health& health) noexcept {
  try {
    device.wait();
  } catch (const std::exception& error) {
    log::debug("{}", error.what());  // The device's next user gets the error.
  }
  return !health.is_hung();
}

}  // namespace plait::backend::gpu
