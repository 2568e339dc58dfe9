// Watches a scheduler from outside, and throws when a client is treated unfairly.
#pragma once
#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <stdexcept>
#include <utility>
#include <vector>

#include "scheduler/scheduler.h"

namespace plait::test {

// A client is starved while it has samples left and none of them runs. In that time:
// - no client that arrived later is admitted;
// - no client is admitted again after one of its samples has ended;
// - no client keeps more than half of the slots, once its forks have settled.
class FairnessMonitor {
 public:
  explicit FairnessMonitor(int slots) : quantum_(std::max(slots / 2, 1)) {}

  // Requests must come in the order of their ids.
  void add(const scheduler::RequestSpec& spec) {
    const auto id = static_cast<std::int64_t>(requests_.size());
    const std::int64_t name = spec.client ? -1 - static_cast<std::int64_t>(*spec.client) : id;
    requests_.push_back({name, spec.sample_count, spec.sample_count > 1});
    Client& client = clients_[name];
    if (client.live_samples == 0) client = {.turn_ended = ++now_, .starved_since = now_};
    client.live_samples += spec.sample_count;
  }

  void end(scheduler::SampleId sample) {
    Request& request = requests_[sample.request];
    Client& client = clients_[request.client];
    --request.live_samples;
    --client.live_samples;
    if (running_.erase(sample) == 0) return;
    client.turn_ended = ++now_;
    if (--client.running == 0) client.starved_since = now_;
  }

  void end_all(scheduler::RequestId id) {
    while (requests_[id].live_samples > 0) {
      const auto next = running_.lower_bound({id, 0});
      end(next != running_.end() && next->request == id ? *next : scheduler::SampleId{id, -1});
    }
  }

  // Must follow each plan().
  void check(const scheduler::Scheduler& scheduler, const scheduler::Step& step) {
    ++now_;
    const std::set<scheduler::SampleId> before = std::exchange(running_, {});
    for (auto& [name, client] : clients_) {
      if (std::exchange(client.running, 0) > 0) client.starved_since = now_;
    }
    std::int64_t latest_admitted = 0;
    int max_running = 0;
    bool forks_pending = false;
    for (const scheduler::Sequence* sequence : scheduler.running()) {
      const Request& request = requests_[sequence->sample.request];
      Client& client = clients_[request.client];
      running_.insert(sequence->sample);
      max_running = std::max(max_running, ++client.running);
      forks_pending |= request.will_fork;
      const bool is_fork = request.will_fork && sequence->sample.index > 0;
      if (!is_fork && !before.contains(sequence->sample)) {
        latest_admitted = std::max(latest_admitted, client.turn_ended);
      }
    }
    for (const scheduler::Prefilled& done : step.prefilled)
      requests_[done.request].will_fork = false;

    for (const auto& [name, client] : clients_) {
      if (client.live_samples == 0 || client.running > 0 || client.starved_since == now_) continue;
      has_seen_contention_ = true;
      if (latest_admitted > client.starved_since) throw std::logic_error("clients take turns");
      if (max_running > quantum_ && !forks_pending) throw std::logic_error("borrowed slots return");
    }
  }

  bool has_seen_contention() const { return has_seen_contention_; }

 private:
  struct Request {
    std::int64_t client;
    int live_samples;
    bool will_fork;
  };
  struct Client {
    int live_samples = 0;
    int running = 0;
    std::int64_t turn_ended = 0;  // Its arrival counts as the first time.
    std::int64_t starved_since = 0;
  };

  int quantum_;
  std::vector<Request> requests_;
  std::map<std::int64_t, Client> clients_;
  std::set<scheduler::SampleId> running_;
  std::int64_t now_ = 0;
  bool has_seen_contention_ = false;
};

}  // namespace plait::test
