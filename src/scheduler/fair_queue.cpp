#include "scheduler/fair_queue.h"

#include <algorithm>

namespace plait::scheduler {

FairQueue::FairQueue(int slots) : slots_(slots), quantum_(std::max(slots / 2, 1)) {}

FairQueue::Client& FairQueue::join(std::optional<std::uint64_t> name, RequestId request) {
  const Client::Name key(name.has_value(), name.value_or(request));
  Client& client = clients_[key];
  if (client.requests_++ == 0) {
    client.name_ = key;
    client.ticket_ = next_ticket_++;
  }
  return client;
}

void FairQueue::leave(Client& client) {
  if (--client.requests_ == 0) clients_.erase(Client::Name(client.name_));
}

void FairQueue::push(Client& client, SampleId sample) {
  if (client.waiting_.empty()) order_.emplace(rank_of(client), &client);
  client.waiting_.insert(sample);
}

void FairQueue::erase(Client& client, SampleId sample) {
  if (client.waiting_.erase(sample) > 0 && client.waiting_.empty()) order_.erase(rank_of(client));
}

// Moves the client to its new rank without allocating.
template <class Change>
void FairQueue::update(Client& client, Change change) {
  auto entry = order_.extract(rank_of(client));
  claimed_ -= client.claimed();
  claimed_within_quantum_ -= std::min(client.claimed(), quantum_);
  change();
  claimed_ += client.claimed();
  claimed_within_quantum_ += std::min(client.claimed(), quantum_);
  if (!entry) return;
  entry.key() = rank_of(client);
  order_.insert(std::move(entry));
}

void FairQueue::count_slots(Client& client, int running, int reserved) {
  update(client, [&] {
    client.running_ += running;
    client.reserved_ += reserved;
    // A client that loses its last slot to preemption keeps its ticket, and so its place.
    if (client.running_ == 0) client.has_turn_ = true;
  });
}

void FairQueue::end_turn(Client& client) {
  update(client, [&] {
    client.has_turn_ = client.running_ == 0;
    client.ticket_ = next_ticket_++;
  });
}

std::optional<SampleId> FairQueue::next() const {
  if (order_.empty()) return std::nullopt;
  const Client& client = *order_.begin()->second;
  if ((is_in_turn(client) ? claimed_within_quantum_ : claimed_) >= slots_) return std::nullopt;
  return *client.waiting_.begin();
}

}  // namespace plait::scheduler
