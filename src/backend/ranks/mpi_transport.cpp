#include "backend/ranks/mpi_transport.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "backend/ranks/open_mpi.h"
#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/units.h"

namespace plait::backend {
namespace {
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

enum Tag { kDataTag, kBeatTag };

// The watchdog counts its own ticks, so time in which this process did not run is nobody's silence.
constexpr auto kTick = 100ms;
constexpr int kSilentTicks = 40;
// When a rank dies, mpirun tells the others to continue, and a second later to end.
constexpr int kSilentTicksAfterContinue = 4;
constexpr int kGraceTicks = 20;
constexpr int kGraceTicksWithoutLauncher = 7;  // Open MPI ends such a process after a second.
constexpr int kClosingTicks = 50;

// MPI cannot wake a sleeper. A wait that sleeps a sixteenth of its age ends at most that much late.
void pause_after(Clock::duration waited) {
  if (waited > 2ms) {
    std::this_thread::sleep_for(std::min<Clock::duration>(waited / 16, 10ms));
  } else if (waited > 200us) {
    std::this_thread::yield();
  }
}

// A long transfer moves only while both ends poll, so a short first part tells a sleeper to start.
template <class Byte, class Post>
void for_each_part(std::span<Byte> bytes, const Post& post) {
  for (auto most = std::ssize(bytes) > 64 * kKiB ? kKiB : kGiB; !bytes.empty(); most = kGiB) {
    const auto count = static_cast<int>(std::min<std::int64_t>(std::ssize(bytes), most));
    post(bytes.data(), count);
    bytes = bytes.subspan(count);
  }
}

class MpiTransport final : public Transport {
 public:
  explicit MpiTransport(MpiSettings settings) : settings_(std::move(settings)) {
    ignore_broken_pipes();
    int provided = 0;
    if (mpi_.init_thread(nullptr, nullptr, OpenMpi::kThreadSerialized, &provided) != 0 ||
        provided < OpenMpi::kThreadSerialized) {
      fail("Open MPI did not start with support for threads.");
    }
    mpi_.print_own_warnings();
    mpi_.comm_set_errhandler(mpi_.world, mpi_.errors_return);
    mpi_.comm_rank(mpi_.world, &rank_);
    mpi_.comm_size(mpi_.world, &ranks_);
    pulses_.resize(ranks_);
    watchdog_ = std::thread([this] { watch(); });
  }

  ~MpiTransport() override {
    if (!is_lost_) {
      close();
    } else if (rank_ > 0 && !has_abandoned_) {
      std::this_thread::sleep_for(1s);  // Each exit hurries mpirun, and rank 0 has replies to send.
    }
    {
      const std::lock_guard lock(state_);
      is_over_ = true;
    }
    over_.notify_one();
    watchdog_.join();
  }

  int rank() const override { return rank_; }
  int ranks() const override { return ranks_; }

  void exchange(std::span<const Outgoing> sends, std::span<const Incoming> receipts) override {
    post(sends, receipts);
    done_.resize(requests_.size());
    Clock::time_point last_progress = Clock::now();
    for (auto left = std::ssize(requests_); left > 0;) {
      int done = 0;
      {
        const auto lock = enter();
        check(mpi_.testsome(static_cast<int>(requests_.size()), requests_.data(), &done,
                            done_.data(), nullptr));
      }
      left -= done;
      if (done > 0) {
        last_progress = Clock::now();
      } else {
        pause_after(Clock::now() - last_progress);
      }
    }
  }

  void abandon(const std::string& reason) override {
    if (!is_lost_) has_abandoned_ = true;
    lose(reason);
  }

 private:
  // One other rank, as the watchdog knows it.
  struct Pulse {
    OpenMpi::Handle sending = nullptr;
    OpenMpi::Handle listening = nullptr;
    int silent_ticks = 0;
  };

  void lose(const std::string& reason, int grace_ticks = kGraceTicks) {
    const std::lock_guard lock(state_);
    ticks_left_ = std::min(ticks_left_.value_or(grace_ticks), grace_ticks);
    if (is_lost_) return;
    reason_ = reason;
    is_lost_ = true;
  }

  // After a loss, MPI is never called again: it may hold pointers to buffers that are gone.
  std::unique_lock<std::timed_mutex> enter() {
    while (watchdog_waits_ && !is_lost_) std::this_thread::yield();
    std::unique_lock lock(calling_);
    if (is_lost_) throw EngineFailure(reason_);
    return lock;
  }

  void check(int status) {
    if (status == 0) return;
    lose(fmt::format("Rank {} lost its link to another, with MPI's error {}.", rank_, status));
    throw EngineFailure(reason_);
  }

  void post(std::span<const Outgoing> sends, std::span<const Incoming> receipts) {
    requests_.clear();
    const auto lock = enter();
    for (const Incoming& receipt : receipts) {
      for_each_part(receipt.bytes, [&](std::byte* data, int count) {
        check(mpi_.irecv(data, count, mpi_.byte, receipt.from, kDataTag, mpi_.world,
                         &requests_.emplace_back()));
      });
    }
    for (const Outgoing& send : sends) {
      for_each_part(send.bytes, [&](const std::byte* data, int count) {
        check(mpi_.isend(data, count, mpi_.byte, send.to, kDataTag, mpi_.world,
                         &requests_.emplace_back()));
      });
    }
  }

  void close() {
    {
      const std::lock_guard lock(state_);
      ticks_left_ = kClosingTicks;
    }
    const std::lock_guard lock(calling_);
    is_closing_ = true;
    for (Pulse& pulse : pulses_) {
      if (pulse.listening) mpi_.cancel(&pulse.listening);
    }
    mpi_.finalize();
  }

  // Whether the request has just ended well. One that has ended is forgotten.
  bool has_ended(OpenMpi::Handle& request) const {
    int done = 0;
    int index = 0;
    const int status = mpi_.testsome(1, &request, &done, &index, nullptr);
    if (done != 0) request = nullptr;
    return status == 0 && done > 0;
  }

  void trade_beats(int other, Pulse& pulse) const {
    // A test that finds nothing makes progress, which only the next one sees.
    for (int misses = 0; misses < 2;) {
      if (!pulse.listening &&
          mpi_.irecv(nullptr, 0, mpi_.byte, other, kBeatTag, mpi_.world, &pulse.listening) != 0) {
        return;
      }
      if (has_ended(pulse.listening)) {
        pulse.silent_ticks = 0;
      } else {
        ++misses;
      }
    }
    if (pulse.sending) has_ended(pulse.sending);
    if (!pulse.sending && pulse.silent_ticks < kSilentTicks) {
      mpi_.isend(nullptr, 0, mpi_.byte, other, kBeatTag, mpi_.world, &pulse.sending);
    }
  }

  void trade_beats() {
    watchdog_waits_ = true;
    const std::unique_lock lock(calling_, std::chrono::system_clock::now() + kTick / 4);
    watchdog_waits_ = false;
    if (!lock || is_lost_ || is_closing_) return;
    for (int other = 0; other < ranks_; ++other) {
      if (other != rank_) trade_beats(other, pulses_[other]);
    }
  }

  void look_for_losses() {
    const int continued = times_continued();
    ticks_since_continue_ = continued == std::exchange(times_continued_, continued)
                                ? std::min(ticks_since_continue_ + 1, kSilentTicks)
                                : 0;
    for (int other = settings_.trusts_first_rank ? 1 : 0; other < ranks_; ++other) {
      const int silence = pulses_[other].silent_ticks;
      const bool missed_the_call = !settings_.trusts_first_rank &&
                                   ticks_since_continue_ == kSilentTicksAfterContinue &&
                                   silence >= kSilentTicksAfterContinue - 1;
      if (other != rank_ && (silence >= kSilentTicks || missed_the_call)) {
        lose(
            fmt::format("Rank {} has stopped answering: it has died, or its link is down.", other));
      }
    }
  }

  void watch() {
    std::unique_lock lock(state_);
    while (!over_.wait_for(lock, kTick, [&] { return is_over_; })) {
      if (ticks_left_ && --*ticks_left_ <= 0) {
        log::error("{}", is_lost_ ? reason_ : "The other ranks did not end with this one.");
        std::_Exit(1);
      }
      lock.unlock();
      if (!is_closing_) {
        for (Pulse& pulse : pulses_) {
          pulse.silent_ticks = std::min(pulse.silent_ticks + 1, kSilentTicks);
        }
        trade_beats();
        const auto why = settings_.why_ended ? settings_.why_ended() : std::nullopt;
        if (why) lose(*why, kGraceTicksWithoutLauncher);
        look_for_losses();
      }
      lock.lock();
    }
  }

  const OpenMpi mpi_;
  const MpiSettings settings_;
  int rank_ = 0;
  int ranks_ = 1;
  std::vector<OpenMpi::Handle> requests_;
  std::vector<int> done_;
  bool has_abandoned_ = false;

  std::timed_mutex calling_;  // Held for each call of MPI, none of which waits.
  std::atomic<bool> watchdog_waits_ = false;
  std::atomic<bool> is_closing_ = false;
  std::vector<Pulse> pulses_;
  int times_continued_ = times_continued();
  int ticks_since_continue_ = kSilentTicks;

  std::mutex state_;  // Guards the rest.
  std::condition_variable over_;
  bool is_over_ = false;
  std::optional<int> ticks_left_;  // Until the process is ended.
  std::string reason_;             // Set once, before `is_lost_`.
  std::atomic<bool> is_lost_ = false;
  std::thread watchdog_;
};

}  // namespace

std::unique_ptr<Transport> make_mpi_transport(MpiSettings settings) {
  return std::make_unique<MpiTransport>(std::move(settings));
}

}  // namespace plait::backend
