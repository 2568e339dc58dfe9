#include "base/memory_ledger.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/heap.h"
#include "base/units.h"

namespace plait {
namespace {

struct UseRule {
  std::size_t thirty_seconds;  // The use may take at most this much of the capacity.
  const char* subject;
  const char* holders;
  const char* cure;
};

// The rules follow MemoryUse's order. The limits overlap, but a lone request can reach each. What
// is stored stays, so it has only the share that the largest request leaves. Requests wait in the
// queue for their pixels, so those have only the share that a full queue and the store leave.
constexpr UseRule kUseRules[] = {
    {8, "Receiving this request", "requests that are arriving", "Send less in each request"},
    {24, "Reading this request", "reading requests", "Send less in each request"},
    {12, "This request", "the queue", "Ask for fewer prompts, samples or tokens in each request"},
    {16, "This answer", "answers", "Stream it, ask for less in each request"},
    {1, "This response", "stored responses", "Set store to false"},
    {16, "Decoding this image", "decoding images", "Send a smaller image"}};

constexpr std::size_t kMinReleaseBytes = 2 * kMiB;
constexpr std::size_t kWorkingStepBytes = 4 * kKiB;

thread_local WorkingMemory* current_working_memory = nullptr;

const UseRule& rule_of(MemoryUse use) { return kUseRules[static_cast<std::size_t>(use)]; }

std::size_t limit_of(MemoryUse use, std::size_t capacity) {
  return capacity / 32 * rule_of(use).thirty_seconds;
}

// A charge must leave room for eight more of its size, or else `max_margin`. So large
// requests never shut out small ones.
bool fits_under(std::size_t limit, std::size_t max_margin, std::size_t others, std::size_t bytes) {
  const std::uint64_t wide = bytes;
  return wide <= limit && others + wide + std::min<std::uint64_t>(8 * wide, max_margin) <= limit;
}

std::string ledger_amount(std::size_t bytes) {
  return format_bytes(static_cast<std::int64_t>(bytes));
}

}  // namespace

void MemoryLedger::set_capacity(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  capacity_ = bytes;
}

std::size_t MemoryLedger::used() const {
  const std::lock_guard lock(mutex_);
  return total_;
}

std::size_t MemoryLedger::max_charge(MemoryUse use) const {
  const std::lock_guard lock(mutex_);
  const std::size_t limit = limit_of(use, capacity_);
  return limit - limit / 8;
}

MemoryShortage MemoryLedger::shortage(MemoryUse use, std::size_t bytes) const {
  const UseRule& rule = rule_of(use);
  if (const std::size_t max_bytes = max_charge(use); bytes > max_bytes) {
    return {fmt::format("{} needs at least {} of memory, and the memory plan leaves {} for {}. {}, "
                        "or raise --memory-limit.",
                        rule.subject, ledger_amount(bytes), ledger_amount(max_bytes), rule.holders,
                        rule.cure),
            false};
  }
  return {
      fmt::format("{} needs {} of memory, and other requests hold the {} that the memory plan "
                  "leaves for {}. Try again shortly.",
                  rule.subject, ledger_amount(bytes), ledger_amount(max_charge(use)), rule.holders),
      true};
}

void MemoryLedger::release_late_frees() {
  std::unique_lock lock(mutex_);
  if (!std::exchange(may_have_late_frees_, false)) return;
  lock.unlock();
  release_free_memory();
}

bool MemoryLedger::try_grow(MemoryUse use, std::size_t from, std::size_t to) {
  const auto index = static_cast<std::size_t>(use);
  const std::lock_guard lock(mutex_);
  // The last sixteenth is kept for connections, so that a full server can still say that it is.
  const std::size_t total_limit = use == MemoryUse::connections ? capacity_ : capacity_ / 16 * 15;
  const std::size_t limit = limit_of(use, capacity_);
  // The second margin is smaller so that the largest body and the largest charge for reading it
  // fit together. Otherwise a request that is alone could be told to try again, for ever.
  if (!fits_under(limit, limit / 8, used_[index] - from, to) ||
      !fits_under(total_limit, capacity_ / 32, total_ - from, to)) {
    return false;
  }
  total_ += to - from;
  used_[index] += to - from;
  peaks_[index] = std::max(peaks_[index], used_[index]);
  return true;
}

// Each thread has its own heap, so what one use has freed stays resident beside what another takes.
// Handing it back walks the heaps, so that is done less often while there is room to spare.
void MemoryLedger::give_back(MemoryUse use, std::size_t bytes) {
  std::unique_lock lock(mutex_);
  total_ -= bytes;
  used_[static_cast<std::size_t>(use)] -= bytes;
  const std::size_t freed = std::accumulate(peaks_.begin(), peaks_.end(), std::size_t{0}) - total_;
  const std::size_t spare = capacity_ - std::min(capacity_, total_);
  if (freed < std::max(kMinReleaseBytes, std::min(total_, spare) / 4)) return;
  peaks_ = used_;
  may_have_late_frees_ = true;
  lock.unlock();
  release_free_memory();
}

MemoryCharge::MemoryCharge(MemoryCharge&& other) noexcept
    : ledger_(std::move(other.ledger_)), use_(other.use_), bytes_(std::exchange(other.bytes_, 0)) {}

MemoryCharge& MemoryCharge::operator=(MemoryCharge&& other) noexcept {
  if (this == &other) return *this;
  shrink_to(0);
  ledger_ = std::move(other.ledger_);
  use_ = other.use_;
  bytes_ = std::exchange(other.bytes_, 0);
  return *this;
}

bool MemoryCharge::try_resize(std::size_t bytes) {
  shrink_to(bytes);
  if (bytes == bytes_) return true;
  PLAIT_CHECK(ledger_ != nullptr);
  if (!ledger_->try_grow(use_, bytes_, bytes)) return false;
  bytes_ = bytes;
  return true;
}

void MemoryCharge::resize(std::size_t bytes) {
  if (!try_resize(bytes)) throw ledger_->shortage(use_, bytes);
}

void MemoryCharge::shrink_to(std::size_t bytes) {
  if (bytes < bytes_) ledger_->give_back(use_, std::exchange(bytes_, bytes) - bytes);
}

WorkingMemory::WorkingMemory(MemoryCharge& charge, std::size_t max_work_bytes)
    : charge_(charge),
      outer_(std::exchange(current_working_memory, this)),
      work_left_(max_work_bytes) {}

WorkingMemory::~WorkingMemory() { current_working_memory = outer_; }

void WorkingMemory::take(std::size_t bytes) {
  WorkingMemory* const self = current_working_memory;
  if (self == nullptr) return;
  if (bytes > self->work_left_) throw WorkLimitReached();
  self->work_left_ -= bytes;
  // The charge runs a step ahead, so that the many small amounts need no lock.
  const std::size_t taken = self->taken_ + bytes;
  if (taken > self->charge_.bytes()) self->charge_.resize(taken + kWorkingStepBytes);
  self->taken_ = taken;
}

void WorkingMemory::give_back(std::size_t bytes) {
  if (WorkingMemory* const self = current_working_memory) {
    self->taken_ -= std::min(bytes, self->taken_);
  }
}

}  // namespace plait
