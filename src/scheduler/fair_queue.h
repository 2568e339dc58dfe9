// The queue of samples that wait for a slot, shared fairly between clients.
//
// A client is one request, or several that the caller has put under one name, such as the prompts
// of a list. Clients are served round robin with a quantum of half the slots, much as in deficit
// round robin (Shreedhar and Varghese, 1995):
//
// - A client joins at the back. In its turn it takes slots until it holds a quantum, or until one
//   of its samples ends. So the samples of a modest `n` start together and share the prompt's
//   pages, and single samples run in the order of their arrival.
// - When its last running sample ends, it goes to the back again for another turn.
// - Slots that no client takes in its turn are lent to the client that runs the fewest samples. The
//   scheduler takes back those above the quantum as soon as another client's turn needs them.
//
// A client therefore waits for at most one turn of each client that was there before it, however
// many samples those have, and for no client that comes later.
#pragma once
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "scheduler/step.h"

namespace plait::scheduler {

class FairQueue {
 public:
  class Client {
   public:
    int running() const { return running_; }

   private:
    friend class FairQueue;
    using Name = std::pair<bool, std::uint64_t>;  // The flag says whether the caller chose it.

    int claimed() const { return running_ + reserved_; }

    Name name_;
    int requests_ = 0;
    std::set<SampleId> waiting_;
    int running_ = 0;
    int reserved_ = 0;
    bool has_turn_ = true;
    std::int64_t ticket_ = 0;  // Lower tickets go first.
  };

  explicit FairQueue(int slots);

  // A request without a name is a client of its own. A client lives until all its requests leave.
  Client& join(std::optional<std::uint64_t> name, RequestId request);
  void leave(Client& client);

  void push(Client& client, SampleId sample);
  void erase(Client& client, SampleId sample);  // Does nothing if the sample is not waiting.

  // Changes the client's counts of running samples, and of slots reserved for its pending forks.
  void count_slots(Client& client, int running, int reserved);
  // Must be called after a running sample has ended and its slot has been counted off.
  void end_turn(Client& client);

  // The sample to admit next, unless none waits or the slots are all spoken for.
  std::optional<SampleId> next() const;
  // Whether the client may have the slots and pages that others hold above their quantum.
  bool is_in_turn(const Client& client) const {
    return client.has_turn_ && client.claimed() < quantum_;
  }
  bool is_over_quantum(const Client& client) const { return client.running_ > quantum_; }

 private:
  // Clients in their turn come first. The others follow, by how many samples they run.
  using Rank = std::pair<int, std::int64_t>;
  Rank rank_of(const Client& client) const {
    return {is_in_turn(client) ? 0 : client.running_, client.ticket_};
  }
  template <class Change>
  void update(Client& client, Change change);

  int slots_;
  int quantum_;
  std::map<Client::Name, Client> clients_;
  std::map<Rank, Client*> order_;  // It lists the clients that have a sample waiting.
  std::int64_t next_ticket_ = 0;
  int claimed_ = 0;                 // Slots that are in use or reserved.
  int claimed_within_quantum_ = 0;  // The same, with each client counted up to its quantum.
};

}  // namespace plait::scheduler
