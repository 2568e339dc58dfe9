#include "base/mapped_file.h"

#include <sys/inotify.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <thread>

#include "base/descriptors.h"
#include "base/digest.h"
#include "base/error.h"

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

}  // namespace

// Holds an entry of the table.
class MappedFile::FaultGuard {
 public:
  FaultGuard() {
    static std::once_flag installed;
    std::call_once(installed, handle_bus_errors);
    for (GuardedRange& range : guarded_ranges) {
      if (range.is_taken.exchange(true)) continue;
      range_ = &range;
      return;
    }
    fail("Cannot map more than {} files of weights. Close some engines.", guarded_ranges.size());
  }
  ~FaultGuard() {
    range_->start = nullptr;
    range_->is_taken = false;
  }
  FaultGuard(const FaultGuard&) = delete;
  FaultGuard& operator=(const FaultGuard&) = delete;

  void cover(std::byte* start, size_t bytes) {
    range_->has_faulted = false;
    range_->bytes = bytes;
    range_->start = start;
  }
  bool has_faulted() const { return range_->has_faulted; }

 private:
  GuardedRange* range_ = nullptr;
};

// On tmpfs, a write through another mapping need not move the file's times. inotify then still
// tells when the writer closes the file. If it is not available, the times are all there is.
class MappedFile::WriterWatch {
 public:
  explicit WriterWatch(int file) : events_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
    ::inotify_add_watch(events_, fmt::format("/proc/self/fd/{}", file).c_str(), IN_CLOSE_WRITE);
  }
  ~WriterWatch() {
    if (events_ >= 0) ::close(events_);
  }
  WriterWatch(const WriterWatch&) = delete;
  WriterWatch& operator=(const WriterWatch&) = delete;

  // Whether a writer has closed the file since the last call.
  bool take_news() const {
    std::array<char, 1024> events;
    bool has_news = false;
    while (::read(events_, events.data(), events.size()) > 0) has_news = true;
    return has_news;
  }

 private:
  int events_;
};

MappedFile::MappedFile(std::shared_ptr<const InputFile> file)
    : file_(std::move(file)),
      guard_(std::make_unique<FaultGuard>()),
      writers_(std::make_unique<WriterWatch>(file_->descriptor_)),
      stamp_(settled_stamp()) {
  void* start = ::mmap(nullptr, file_->size(), PROT_READ, MAP_SHARED, file_->descriptor_, 0);
  if (start == MAP_FAILED) fail_to("map", file_->path().native(), errno);
  start_ = static_cast<std::byte*>(start);
  guard_->cover(start_, file_->size());
#ifdef MADV_HUGEPAGE
  ::madvise(start_, file_->size(), MADV_HUGEPAGE);  // Some file systems then read into huge pages.
#endif
}

MappedFile::~MappedFile() {
  guard_.reset();
  ::munmap(start_, file_->size());
}

// File times advance in ticks, so a write in the same tick as the last one would not show. This
// waits for that tick to end. (Git calls the same problem "racily clean" files.)
FileStamp MappedFile::settled_stamp() const {
  using namespace std::chrono_literals;
  const FileStamp stamp = file_->stamp();
  const std::chrono::nanoseconds changed(stamp.changed_ns);
  const std::chrono::nanoseconds tick = changed % 1s == 0s ? 2000ms : 20ms;  // FAT has the longest.
  const auto age = std::chrono::system_clock::now().time_since_epoch() - changed;
  if (age >= 0s && age < tick) std::this_thread::sleep_for(tick - age);
  return stamp;
}

MappedFile::Part MappedFile::fetch(std::int64_t offset, std::int64_t bytes) {
  PLAIT_CHECK(offset >= 0 && bytes >= 0 && bytes <= file_->size() - offset);
#ifdef MADV_POPULATE_READ
  // This is quicker than a fault for each page. A failure shows when the bytes are hashed.
  const std::int64_t lead = offset % ::sysconf(_SC_PAGESIZE);
  ::madvise(start_ + offset - lead, bytes + lead, MADV_POPULATE_READ);
#endif
  const std::span<const std::byte> content(start_ + offset, static_cast<size_t>(bytes));
  const Part part{content, xxh3(content)};
  if (guard_->has_faulted()) fail_to("read", file_->path().native(), EIO);
  const std::lock_guard lock(mutex_);
  parts_.push_back(part);
  return part;
}

MappedFile::State MappedFile::check() {
  const std::lock_guard lock(mutex_);
  const FileStamp before = stamp_;
  const bool had_writer = writers_->take_news();
  if (!has_changed_ && !guard_->has_faulted() && (had_writer || file_->stamp() != before)) {
    stamp_ = settled_stamp();
    has_changed_ =
        std::ranges::any_of(parts_, [](const Part& part) { return xxh3(part.bytes) != part.xxh3; });
  }
  if (has_changed_ || guard_->has_faulted()) return State::changed;
  return had_writer || stamp_.shows_write_since(before) ? State::rewritten : State::unchanged;
}

}  // namespace plait
