#include "base/arena.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/types.h"
#include "base/units.h"
#include "base/virtual_memory.h"

namespace plait {
namespace {

void* reserve_if_addressable(std::int64_t bytes) {
  if (std::in_range<size_t>(bytes)) return reserve_memory(bytes);
  errno = ENOMEM;
  return nullptr;
}

}  // namespace

Arena::Arena(std::int64_t bytes, std::string_view purpose, Commit when)
    : purpose_(purpose),
      bytes_(std::max<std::int64_t>(bytes, 1)),
      start_(reserve_if_addressable(bytes_)) {
  if (start_ != nullptr && when == Commit::on_demand) return;
  if (start_ != nullptr && commit_memory(start_, bytes_)) {
    committed_ = bytes_;
    return;
  }
  const std::string reason = last_error().message();
  if (start_ != nullptr) release_memory(start_, bytes_);
  fail("Cannot reserve {} for {}: {}. Set a lower --memory-limit.", format_bytes(bytes), purpose,
       reason);
}

Arena::~Arena() { release_memory(start_, bytes_); }

void Arena::commit(std::int64_t bytes) {
  constexpr std::int64_t kStepBytes = 2 * kMiB;
  if (bytes <= committed_) return;
  const std::int64_t end = std::min(round_up(bytes, kStepBytes), bytes_);
  if (end > committed_ && !commit_memory(data() + committed_, end - committed_)) {
    const std::string reason = last_error().message();
    fail("Cannot commit {} for {}: {}. Close other programs, or set a lower --memory-limit.",
         format_bytes(end), purpose_, reason);
  }
  committed_ = end;
}

}  // namespace plait
