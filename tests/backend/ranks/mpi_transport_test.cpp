// The MPI transport on a model of MPI, which counts what the standard forbids at MPI_Finalize.
#include "backend/ranks/mpi_transport.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <tuple>
#include <vector>

namespace plait::backend {
namespace {

constexpr int kModelRanks = 3;

struct ModelWorld {
  std::mutex mutex;
  std::map<std::tuple<int, int, int>, std::deque<std::vector<std::byte>>> unread;  // From, to, tag.
};

// Sends are buffered, but a request completes only when it is tested.
class ModelMpi final : public Mpi {
 public:
  ModelMpi(ModelWorld& world, int rank) : world_(world), rank_(rank) {}

  bool init(int& rank, int& ranks) override {
    rank = rank_;
    ranks = kModelRanks;
    return true;
  }
  void finalize() override { pending_at_finalize = static_cast<int>(pending_.size()); }

  int isend(const void* data, int bytes, int to, int tag, Request& request) override {
    const std::lock_guard lock(world_.mutex);
    const auto* first = static_cast<const std::byte*>(data);
    world_.unread[{rank_, to, tag}].emplace_back(first, first + bytes);
    ++sends;
    return post({}, request);
  }
  int irecv(void* data, int /*bytes*/, int from, int tag, Request& request) override {
    return post({from, tag, static_cast<std::byte*>(data)}, request);
  }

  int test_some(std::span<Request> requests) override {
    const std::lock_guard lock(world_.mutex);
    for (Request& request : requests) {
      if (!request.is_pending) continue;
      const Posted posted = pending_.at(request.handle);
      if (posted.from >= 0) {
        auto& queue = world_.unread[{posted.from, rank_, posted.tag}];
        if (queue.empty()) continue;
        std::ranges::copy(queue.front(), posted.into);
        queue.pop_front();
      }
      pending_.erase(request.handle);
      request = {};
    }
    return 0;
  }

  std::atomic<int> sends = 0;
  int pending_at_finalize = -1;

 private:
  struct Posted {
    int from = -1;  // A send has -1.
    int tag = 0;
    std::byte* into = nullptr;
  };

  int post(const Posted& posted, Request& request) {
    request = {++last_handle_, true};
    pending_[request.handle] = posted;
    return 0;
  }

  ModelWorld& world_;
  int rank_;
  std::uint64_t last_handle_ = 0;
  std::map<std::uint64_t, Posted> pending_;
};

TEST(MpiTransport, CompletesEveryRequestAndReceivesEveryMessageBeforeItFinalizes) {
  ModelWorld world;
  std::deque<ModelMpi> libraries;
  std::array<std::byte, kModelRanks> received{};
  std::vector<std::thread> threads;
  for (int rank = 0; rank < kModelRanks; ++rank) {
    threads.emplace_back([&received, rank, &mpi = libraries.emplace_back(world, rank)] {
      const auto transport = make_mpi_transport(mpi, {});
      const auto own = static_cast<std::byte>(10 + rank);
      transport->exchange(
          std::array{Transport::Outgoing{(rank + 1) % kModelRanks, {&own, 1}}},
          std::array{Transport::Incoming{(rank + 2) % kModelRanks, {&received[rank], 1}}});
      // The ranks leave in turn: the first at once, and the others with heartbeats in flight.
      while (mpi.sends < 1 + rank * (kModelRanks - 1)) {
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();

  EXPECT_EQ(received, (std::array{std::byte{12}, std::byte{10}, std::byte{11}}));
  for (const ModelMpi& mpi : libraries) EXPECT_EQ(mpi.pending_at_finalize, 0);
  for (const auto& [route, messages] : world.unread) EXPECT_EQ(messages.size(), 0);
}

}  // namespace
}  // namespace plait::backend
