#include "base/virtual_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>

#include "base/descriptors.h"
#include "base/posix/variant.h"

namespace plait {
namespace {

// A signal handler may take no lock, so the mappings are listed in a fixed table of atomics.
struct GuardedRange {
  std::atomic<bool> is_taken;
  std::atomic<std::byte*> start;  // Null while the handler must ignore the entry.
  std::atomic<size_t> bytes;
  std::atomic<bool> has_faulted;
};

std::array<GuardedRange, 1024> guarded_ranges;
struct sigaction previous_bus_action;

void on_bus_error(int number, siginfo_t* details, void* context) {
  const bool is_fault = details->si_code > 0;  // Otherwise a process sent the signal.
  const auto address = reinterpret_cast<std::uintptr_t>(details->si_addr);
  for (GuardedRange& range : guarded_ranges) {
    std::byte* start = range.start;
    if (!is_fault || !start || address - reinterpret_cast<std::uintptr_t>(start) >= range.bytes) {
      continue;
    }
    range.has_faulted = true;
    // The instruction that faulted runs again, and finds zeros.
    const int flags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    if (::mmap(start, range.bytes, PROT_READ, flags, -1, 0) != MAP_FAILED) return;
  }
  // The signal is not about our mappings, so it goes where it would have gone without us.
  if ((previous_bus_action.sa_flags & SA_SIGINFO) != 0) {
    return previous_bus_action.sa_sigaction(number, details, context);
  }
  ::sigaction(SIGBUS, &previous_bus_action, nullptr);
  std::raise(SIGBUS);
}

void handle_bus_errors() {
  struct sigaction action {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  ::sigaction(SIGBUS, &action, &previous_bus_action);
}

GuardedRange& take_guarded_range() {
  static std::once_flag installed;
  std::call_once(installed, handle_bus_errors);
  for (GuardedRange& range : guarded_ranges) {
    if (!range.is_taken.exchange(true)) return range;
  }
  fail("Cannot map more than {} files of weights. Close some engines.", guarded_ranges.size());
}

}  // namespace

void* reserve_memory(size_t bytes) {
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  prefer_huge_pages(start, bytes);  // Decoding is slower without them.
  return start;
}

bool commit_memory(void* /*start*/, size_t /*bytes*/) { return true; }  // The first touch does it.

void release_memory(void* start, size_t bytes) { ::munmap(start, bytes); }

// Holds an entry of the table, and the watch for writers.
class FileMapping::Guard {
 public:
  explicit Guard(int file) : range(take_guarded_range()), writers(watch_for_writers(file)) {}
  ~Guard() {
    range.start = nullptr;
    range.is_taken = false;
    if (writers >= 0) ::close(writers);
  }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;

  GuardedRange& range;
  const int writers;
};

FileMapping::FileMapping(Descriptor file, size_t bytes, const std::filesystem::path& name)
    : guard_(std::make_unique<Guard>(file)), bytes_(bytes) {
  void* start = ::mmap(nullptr, bytes, PROT_READ, MAP_SHARED, file, 0);
  if (start == MAP_FAILED) fail_to("map", name);
  start_ = static_cast<std::byte*>(start);
  guard_->range.has_faulted = false;
  guard_->range.bytes = bytes;
  guard_->range.start = start_;
  prefer_huge_pages(start_, bytes);  // Some file systems then read into huge pages.
}

FileMapping::~FileMapping() {
  guard_.reset();
  ::munmap(start_, bytes_);
}

void FileMapping::prefetch(size_t offset, size_t bytes) const {
  const size_t lead = offset % ::sysconf(_SC_PAGESIZE);
  read_ahead(start_ + offset - lead, bytes + lead);
}

bool FileMapping::has_faulted() const { return guard_->range.has_faulted; }

bool FileMapping::take_news_of_writer() const {
  std::array<char, 1024> events;
  bool has_news = false;
  while (::read(guard_->writers, events.data(), events.size()) > 0) has_news = true;
  return has_news;
}

}  // namespace plait
