// Ranks as threads of one process.
#pragma once
#include <gtest/gtest.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "backend/ranks/transport.h"
#include "plait/error.h"

namespace plait::test {

class ThreadRanks {
 public:
  struct Traffic {
    int exchanges = 0;
    std::int64_t received_bytes = 0;
  };

  explicit ThreadRanks(int ranks) : ranks_(ranks), mail_(ranks * ranks), traffic_(ranks) {}

  // Rank 0 is the calling thread. Gives what each rank threw, or "". One that throws is lost.
  std::vector<std::string> run(const std::function<void(backend::Transport&)>& work) {
    std::vector<std::string> errors(ranks_);
    const auto run_rank = [&](int rank) {
      End end(*this, rank);
      try {
        work(end);
      } catch (const std::exception& error) {
        errors[rank] = error.what();
        if (rank > 0) lose("Rank " + std::to_string(rank) + " is lost.");
      }
    };
    std::vector<std::thread> threads;
    for (int rank = 1; rank < ranks_; ++rank) threads.emplace_back(run_rank, rank);
    run_rank(0);
    for (std::thread& thread : threads) thread.join();
    return errors;
  }

  void lose(const std::string& reason) {
    const std::lock_guard lock(mutex_);
    if (loss_.empty()) loss_ = reason;
    changed_.notify_all();
  }

  Traffic& traffic(int rank) { return traffic_[rank]; }  // Only that rank's thread may call it.

 private:
  class End final : public backend::Transport {
   public:
    End(ThreadRanks& all, int rank) : all_(all), rank_(rank) {}

    int rank() const override { return rank_; }
    int ranks() const override { return all_.ranks_; }
    void abandon(const std::string& reason) override { all_.lose(reason); }

    void exchange(std::span<const Outgoing> sends, std::span<const Incoming> receives) override {
      std::unique_lock lock(all_.mutex_);
      if (!all_.loss_.empty()) throw EngineFailure(all_.loss_);
      ++all_.traffic_[rank_].exchanges;
      for (const Outgoing& send : sends) {
        all_.mail_[rank_ * ranks() + send.to].emplace_back(send.bytes.begin(), send.bytes.end());
      }
      all_.changed_.notify_all();
      for (const Incoming& receive : receives) {
        auto& queue = all_.mail_[receive.from * ranks() + rank_];
        all_.changed_.wait(lock, [&] { return !queue.empty() || !all_.loss_.empty(); });
        if (queue.empty()) throw EngineFailure(all_.loss_);
        ASSERT_EQ(queue.front().size(), receive.bytes.size());
        std::copy(queue.front().begin(), queue.front().end(), receive.bytes.begin());
        all_.traffic_[rank_].received_bytes += std::ssize(receive.bytes);
        queue.pop_front();
      }
    }

   private:
    ThreadRanks& all_;
    int rank_;
  };

  int ranks_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::deque<std::vector<std::byte>>> mail_;  // It is indexed by sender, then receiver.
  std::vector<Traffic> traffic_;
  std::string loss_;
};

}  // namespace plait::test
