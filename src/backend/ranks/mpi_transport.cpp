#include "backend/ranks/mpi_transport.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/units.h"

namespace plait::backend {
namespace {
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

enum Tag { kDataTag, kHeartbeatTag };

// A heartbeat is one byte. A rank's last one says so, which lets the others stop listening.
constexpr char kAlive = 0;
constexpr char kLeaving = 1;

// The watchdog counts its own ticks, so time in which this process was suspended does not count as
// another rank's silence.
constexpr auto kTick = 100ms;
constexpr int kSilentTicks = 40;
// When a rank dies, mpirun sends the others SIGCONT, and SIGTERM a second later.
constexpr int kSilentTicksAfterContinue = 4;
constexpr int kGraceTicks = 20;
constexpr int kGraceTicksWithoutLauncher = 7;  // Open MPI ends such a process after a second.
constexpr int kClosingTicks = 50;

// MPI can only be polled. Sleeping for a sixteenth of the time waited so far adds at most that much
// latency.
void pause_after(Clock::duration waited) {
  if (waited > 2ms) {
    std::this_thread::sleep_for(std::min<Clock::duration>(waited / 16, 10ms));
  } else if (waited > 200us) {
    std::this_thread::yield();
  }
}

// A long transfer moves only while both ends poll, so a short first part ends the other's backoff.
template <class Byte, class Post>
void for_each_part(std::span<Byte> bytes, const Post& post) {
  for (auto limit = std::ssize(bytes) > 64 * kKiB ? kKiB : kGiB; !bytes.empty(); limit = kGiB) {
    const auto count = static_cast<int>(std::min<std::int64_t>(std::ssize(bytes), limit));
    post(bytes.data(), count);
    bytes = bytes.subspan(count);
  }
}

class MpiTransport final : public Transport {
 public:
  MpiTransport(Mpi& mpi, MpiSettings settings) : mpi_(mpi), settings_(std::move(settings)) {
    ignore_broken_pipes();
    if (!mpi_.init(rank_, ranks_)) fail("MPI did not start with support for threads.");
    peers_.resize(ranks_);
    watchdog_ = std::thread([this] { watch(); });
  }

  ~MpiTransport() override {
    if (!is_lost_) {
      close();
    } else if (rank_ > 0 && !has_abandoned_) {
      std::this_thread::sleep_for(1s);  // An exit makes mpirun end rank 0 before it has replied.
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

  void exchange(std::span<const Outgoing> sends, std::span<const Incoming> receives) override {
    post(sends, receives);
    Clock::time_point last_progress = Clock::now();
    for (auto left = std::ssize(requests_); left > 0;) {
      {
        const auto lock = enter();
        check(mpi_.test_some(requests_));
      }
      const auto pending = std::ranges::count(requests_, true, &Mpi::Request::is_pending);
      if (std::exchange(left, pending) > pending) {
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
  // The heartbeats to and from one other rank.
  struct Peer {
    Mpi::Request sending;
    Mpi::Request listening;
    char received = kAlive;
    bool has_left = false;
    bool knows_of_leaving = false;  // This rank's last heartbeat has been posted to it.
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

  void post(std::span<const Outgoing> sends, std::span<const Incoming> receives) {
    requests_.clear();
    const auto lock = enter();
    for (const Incoming& receive : receives) {
      for_each_part(receive.bytes, [&](std::byte* data, int count) {
        check(mpi_.irecv(data, count, receive.from, kDataTag, requests_.emplace_back()));
      });
    }
    for (const Outgoing& send : sends) {
      for_each_part(send.bytes, [&](const std::byte* data, int count) {
        check(mpi_.isend(data, count, send.to, kDataTag, requests_.emplace_back()));
      });
    }
  }

  // MPI_Finalize requires that every request has completed and every message has been received. So
  // each rank sends every other a last heartbeat, and listens until it has had theirs. The watchdog
  // bounds the wait.
  void close() {
    {
      const std::lock_guard lock(state_);
      ticks_left_ = kClosingTicks;
    }
    const std::lock_guard lock(calling_);
    is_closing_ = true;
    const Clock::time_point start = Clock::now();
    while (!take_leave()) pause_after(Clock::now() - start);
    mpi_.finalize();
  }

  // Returns whether the last heartbeats to and from all other ranks have completed.
  bool take_leave() {
    bool is_done = true;
    for (int other = 0; other < ranks_; ++other) {
      if (other == rank_) continue;
      Peer& peer = peers_[other];
      receive_heartbeats(other, peer);
      if (is_idle(peer.sending) && !peer.knows_of_leaving) {
        peer.knows_of_leaving = mpi_.isend(&kLeaving, 1, other, kHeartbeatTag, peer.sending) == 0;
      }
      is_done &= peer.has_left && peer.knows_of_leaving && !peer.sending.is_pending;
    }
    return is_done;
  }

  bool is_idle(Mpi::Request& request) const {
    if (request.is_pending) mpi_.test_some({&request, 1});
    return !request.is_pending;
  }

  // Returns whether any has arrived.
  bool receive_heartbeats(int other, Peer& peer) const {
    bool has_heard = false;
    // A test that finds nothing makes progress, which only the next test sees.
    for (int misses = 0; misses < 2 && !peer.has_left;) {
      if (!peer.listening.is_pending &&
          mpi_.irecv(&peer.received, 1, other, kHeartbeatTag, peer.listening) != 0) {
        break;
      }
      if (mpi_.test_some({&peer.listening, 1}) != 0 || peer.listening.is_pending) {
        ++misses;
      } else {
        has_heard = true;
        peer.has_left = peer.received == kLeaving;
      }
    }
    return has_heard;
  }

  void exchange_heartbeats(int other, Peer& peer) const {
    if (receive_heartbeats(other, peer)) peer.silent_ticks = 0;
    if (is_idle(peer.sending) && peer.silent_ticks < kSilentTicks) {
      mpi_.isend(&kAlive, 1, other, kHeartbeatTag, peer.sending);
    }
  }

  void exchange_heartbeats() {
    watchdog_waits_ = true;
    const std::unique_lock lock(calling_, std::chrono::system_clock::now() + kTick / 4);
    watchdog_waits_ = false;
    if (!lock || is_lost_ || is_closing_) return;
    for (int other = 0; other < ranks_; ++other) {
      if (other != rank_) exchange_heartbeats(other, peers_[other]);
    }
  }

  void look_for_losses() {
    const int continued = times_continued();
    ticks_since_continue_ = continued == std::exchange(times_continued_, continued)
                                ? std::min(ticks_since_continue_ + 1, kSilentTicks)
                                : 0;
    for (int other = settings_.trusts_first_rank ? 1 : 0; other < ranks_; ++other) {
      const int silence = peers_[other].silent_ticks;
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
        for (Peer& peer : peers_) {
          peer.silent_ticks = std::min(peer.silent_ticks + 1, kSilentTicks);
        }
        exchange_heartbeats();
        const auto why = settings_.why_ended ? settings_.why_ended() : std::nullopt;
        if (why) lose(*why, kGraceTicksWithoutLauncher);
        look_for_losses();
      }
      lock.lock();
    }
  }

  Mpi& mpi_;
  const MpiSettings settings_;
  int rank_ = 0;
  int ranks_ = 1;
  std::vector<Mpi::Request> requests_;
  bool has_abandoned_ = false;

  std::timed_mutex calling_;  // It is held for each call of MPI.
  std::atomic<bool> watchdog_waits_ = false;
  std::atomic<bool> is_closing_ = false;
  std::vector<Peer> peers_;
  int times_continued_ = times_continued();
  int ticks_since_continue_ = kSilentTicks;

  std::mutex state_;  // It guards the members below.
  std::condition_variable over_;
  bool is_over_ = false;
  std::optional<int> ticks_left_;  // The process is ended when they run out.
  std::string reason_;             // It is set once, before `is_lost_`.
  std::atomic<bool> is_lost_ = false;
  std::thread watchdog_;
};

}  // namespace

std::unique_ptr<Transport> make_mpi_transport(Mpi& mpi, MpiSettings settings) {
  return std::make_unique<MpiTransport>(mpi, std::move(settings));
}

}  // namespace plait::backend
