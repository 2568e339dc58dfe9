// Counts the memory that requests take on their way through the process, against one capacity that
// the memory plan sets. Memory is charged before it is spent, so running short is a refusal.
#pragma once
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>

namespace plait {

// No use may take the whole ledger, so that a flood of one kind cannot shut out the others.
enum class MemoryUse {
  connections,  // Idle connections, and requests that are still arriving.
  preparation,  // Parsing, rendering and tokenizing.
  queue,        // Requests that have arrived, until they are answered.
  replies,      // Replies that are being built, or that wait for their readers.
  stored,       // Responses that are kept for later requests.
  pixels,       // What decoding an image takes beyond the tower's buffers.
};

// It is not an Error, so that no caller takes it for a fault in the request's content.
class MemoryShortage : public std::runtime_error {
 public:
  MemoryShortage(const std::string& message, bool is_temporary)
      : std::runtime_error(message), is_temporary_(is_temporary) {}

  bool is_temporary() const { return is_temporary_; }  // It would fit if it were alone.

 private:
  bool is_temporary_;
};

// Any thread may use it. It hands the heap's free memory back to the system as charges fall.
class MemoryLedger {
 public:
  explicit MemoryLedger(std::size_t capacity) : capacity_(capacity) {}

  void set_capacity(std::size_t bytes);
  std::size_t used() const;
  std::size_t max_charge(MemoryUse use) const;  // A charge this large fits if it is alone.

  // The error for a charge of that size that did not fit.
  MemoryShortage shortage(MemoryUse use, std::size_t bytes) const;

  // Some memory is freed a little after its charge, as that of an aborted request is. Call this
  // once things are quiet, to hand that back too.
  void release_late_frees();

 private:
  friend class MemoryCharge;
  static constexpr std::size_t kUses = 6;

  bool try_grow(MemoryUse use, std::size_t from, std::size_t to);
  void give_back(MemoryUse use, std::size_t bytes);

  mutable std::mutex mutex_;
  std::size_t capacity_;
  std::size_t total_ = 0;
  std::array<std::size_t, kUses> used_{};
  std::array<std::size_t, kUses> peaks_{};  // Releasing free memory resets them.
  bool may_have_late_frees_ = false;
};

// Bytes that are taken from a ledger until this is destroyed. Declare it before the members that it
// pays for, so that they are freed first.
class MemoryCharge {
 public:
  MemoryCharge() = default;  // It has no ledger, and cannot grow.
  MemoryCharge(std::shared_ptr<MemoryLedger> ledger, MemoryUse use)
      : ledger_(std::move(ledger)), use_(use) {}
  MemoryCharge(MemoryCharge&& other) noexcept;
  MemoryCharge& operator=(MemoryCharge&& other) noexcept;
  ~MemoryCharge() { shrink_to(0); }

  std::size_t bytes() const { return bytes_; }
  MemoryUse use() const { return use_; }

  [[nodiscard]] bool try_resize(std::size_t bytes);
  void resize(std::size_t bytes);     // Throws MemoryShortage.
  void shrink_to(std::size_t bytes);  // Does nothing if it is smaller already.

 private:
  std::shared_ptr<MemoryLedger> ledger_;
  MemoryUse use_ = MemoryUse::connections;
  std::size_t bytes_ = 0;
};

// Work has passed the limit of its WorkingMemory. Like MemoryShortage, it is not an Error.
class WorkLimitReached : public std::runtime_error {
 public:
  WorkLimitReached() : std::runtime_error("The work has passed its limit.") {}
};

// While one exists, its charge pays for what the JSON parser, the template interpreter and the
// tokenizer take on this thread, so none of them has to be handed a ledger. The charge follows the
// peak. On a thread that has none, the static functions do nothing.
class WorkingMemory {
 public:
  // All that is taken, given back or not, is a measure of work that is the same on every machine.
  // Past `max_work_bytes` of it, take() throws WorkLimitReached.
  explicit WorkingMemory(MemoryCharge& charge, std::size_t max_work_bytes = SIZE_MAX);
  ~WorkingMemory();
  WorkingMemory(const WorkingMemory&) = delete;
  WorkingMemory& operator=(const WorkingMemory&) = delete;

  static void take(std::size_t bytes);  // Throws MemoryShortage.
  static void give_back(std::size_t bytes);
  // Charges memory that is freed again before anything else is taken.
  static void take_briefly(std::size_t bytes) {
    take(bytes);
    give_back(bytes);
  }

 private:
  MemoryCharge& charge_;
  WorkingMemory* outer_;
  std::size_t taken_ = 0;
  std::size_t work_left_;
};

}  // namespace plait
