#include "base/thread_pool.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/fair_mutex.h"
#include "base/machine.h"
#include "base/pool_use.h"

namespace plait {
namespace {

// Within a step, yielding to a busy neighbour would stall every thread for its whole time slice.
constexpr auto kPatience = std::chrono::microseconds(200);

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");  // On most cores, "yield" does nothing.
#endif
}

}  // namespace

// An event count: threads wait on it for a condition on atomics, first spinning and then asleep.
// Notifying costs no system call while nobody sleeps.
class EventCount {
 public:
  // The waiter starts to yield its core only once `patience` has passed.
  template <class Condition>
  void wait_until(std::chrono::microseconds patience, Condition holds) {
    // Gaps inside a step last microseconds, and those between steps far less than kSpinTime.
    // Yielding while spinning hands the core to a thread with work when threads outnumber cores.
    constexpr auto kSpinTime = std::chrono::microseconds(1000);
    constexpr int kSpinsPerYield = 64;
    const auto start = std::chrono::steady_clock::now();
    for (auto now = start; now < start + kSpinTime; now = std::chrono::steady_clock::now()) {
      for (int spin = 0; spin < kSpinsPerYield; ++spin) {
        if (holds()) return;
        relax();
      }
      if (now >= start + patience) std::this_thread::yield();
    }

    std::unique_lock lock(mutex_);
    ++sleepers_;
    wake_.wait(lock, holds);
    --sleepers_;
  }

  void notify() {
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }

 private:
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
};

// A job is done when its items are, not when every worker has checked in, so a worker that the
// system has descheduled delays nobody unless it holds an item.
class WorkerSet {
 public:
  using Function = void (*)(const void* context, int item, int thread);

  explicit WorkerSet(int threads) {
    const std::vector<int> cpus = allowed_cpus();
    const auto patience = threads <= std::ssize(cpus) ? kPatience : std::chrono::microseconds(0);
    // A worker stays on one NUMA node, with its share of the weights.
    std::vector<std::vector<int>> homes;
    if (threads > 1) homes = numa_homes(cpus, threads);
    homes.resize(threads);
    try {
      for (int thread = 1; thread < threads; ++thread) {
        threads_.emplace_back([this, thread, patience, home = homes[thread]] {
          if (!home.empty()) confine_to_cpus(home);
          serve(thread, patience);
        });
      }
    } catch (const std::system_error& error) {
      stop();
      fail("Cannot start {} threads: {}. Lower --threads.", threads, error.what());
    }
  }
  ~WorkerSet() { stop(); }

  void run(int items, const void* context, Function function) {
    items_ = items;
    context_ = context;
    function_ = function;
    unfinished_ = items;
    unclaimed_ = items;
    job_posted_.notify();
    work(0);
    job_done_.wait_until(kPatience, [&] { return unfinished_ == 0; });
    if (failed_) {
      failed_ = false;
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
  }

 private:
  void stop() {
    stopping_ = true;
    job_posted_.notify();
    for (std::thread& thread : threads_) thread.join();
  }

  void serve(int thread, std::chrono::microseconds patience) {
    while (!stopping_) {
      work(thread);
      job_posted_.wait_until(patience, [&] { return unclaimed_ > 0 || stopping_; });
    }
  }

  void work(int thread) {
    int finished = 0;
    // The job's description is read only after a claim, which keeps it from being replaced.
    for (int left = unclaimed_--; left > 0; left = unclaimed_--) {
      try {
        if (!failed_) function_(context_, items_ - left, thread);
      } catch (...) {
        if (!failed_.exchange(true)) failure_ = std::current_exception();
      }
      ++finished;
    }
    if (finished > 0 && (unfinished_ -= finished) == 0) job_done_.notify();
  }

  alignas(64) std::atomic<int> unclaimed_ = 0;
  int items_ = 0;
  const void* context_ = nullptr;
  Function function_ = nullptr;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> failed_ = false;
  alignas(64) std::atomic<int> unfinished_ = 0;
  std::exception_ptr failure_;
  EventCount job_posted_;
  EventCount job_done_;
  std::vector<std::thread> threads_;
};

// A pool has one set of workers, but for the time of a use apart.
class SharedWorkers {
 public:
  explicit SharedWorkers(int threads)
      : threads_(threads), spare_(std::make_unique<WorkerSet>(threads)) {}

  std::unique_ptr<WorkerSet> take() {
    const std::lock_guard lock(mutex_);
    return spare_ ? std::move(spare_) : std::make_unique<WorkerSet>(threads_);
  }

  void give_back(std::unique_ptr<WorkerSet> set) {
    const std::lock_guard lock(mutex_);
    if (!spare_) spare_ = std::move(set);
  }

  FairMutex turns;

 private:
  const int threads_;
  std::mutex mutex_;
  std::unique_ptr<WorkerSet> spare_;
};

class ThreadPool::Workers : public SharedWorkers {
  using SharedWorkers::SharedWorkers;
};

struct PoolUse::State {
  State(const ThreadPool& used, Kind how) : pool(&used), kind(how), outer(current) {
    current = this;
  }
  ~State() {
    let_go();
    current = outer;
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  WorkerSet& workers_for_job(SharedWorkers& from) {
    using Clock = std::chrono::steady_clock;
    // Passing the workers on takes some tens of microseconds, and empties the CPU's caches.
    constexpr auto kTimeSlice = std::chrono::milliseconds(10);
    if (turn && from.turns.has_waiters() && Clock::now() >= turn_end) let_go();
    if (set) return *set;
    shared = &from;
    if (kind == Kind::in_turns && !turn) {
      turn = std::unique_lock(from.turns);
      turn_end = Clock::now() + kTimeSlice;
    }
    set = from.take();
    return *set;
  }

  void let_go() {
    if (set) shared->give_back(std::move(set));
    if (turn) turn.unlock();
  }

  static thread_local State* current;

  const ThreadPool* pool;
  Kind kind;
  State* outer;
  SharedWorkers* shared = nullptr;
  std::unique_ptr<WorkerSet> set;
  std::unique_lock<FairMutex> turn;
  std::chrono::steady_clock::time_point turn_end;
};

thread_local PoolUse::State* PoolUse::State::current = nullptr;

PoolUse::PoolUse(const ThreadPool& pool, Kind kind) : state_(std::make_unique<State>(pool, kind)) {}
PoolUse::~PoolUse() = default;

ThreadPool::ThreadPool(int threads)
    : threads_(threads), workers_(std::make_unique<Workers>(threads)) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::run(int items, const void* context, Function function) {
  PoolUse::State* const use = PoolUse::State::current;
  const bool is_parallel = items > 1 && threads_ > 1;
  if (use != nullptr && use->pool == this) {
    WorkerSet& set = use->workers_for_job(*workers_);  // A pool of one thread has turns too.
    if (is_parallel) return set.run(items, context, function);
  } else if (is_parallel) {
    PoolUse::State one_job(*this, PoolUse::Kind::in_turns);
    return one_job.workers_for_job(*workers_).run(items, context, function);
  }
  for (int item = 0; item < items; ++item) function(context, item, 0);
}

}  // namespace plait
