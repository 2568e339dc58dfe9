#include "engine/ranks/message.h"

#include <array>

namespace plait::engine {

using backend::Transport;

// A size goes ahead of the bytes.
void Message::send_to_others(Transport& transport) {
  const std::uint64_t size = bytes_.size();
  sends_.clear();
  for (int other = 0; other < transport.ranks(); ++other) {
    if (other == transport.rank()) continue;
    sends_.push_back({other, std::as_bytes(std::span(&size, 1))});
    sends_.push_back({other, bytes_});
  }
  transport.exchange(sends_, {});
}

void Message::receive_from(int rank, Transport& transport) {
  const auto receive = [&](std::span<std::byte> into) {
    transport.exchange({}, std::array{Transport::Incoming{rank, into}});
  };
  std::uint64_t size = 0;
  receive(std::as_writable_bytes(std::span(&size, 1)));
  bytes_.resize(size);
  read_ = 0;
  receive(bytes_);
}

std::vector<Message> Message::all_gather(Transport& transport) const {
  std::vector<Message> all(transport.ranks());
  for (int rank = 0; rank < transport.ranks(); ++rank) {
    if (rank == transport.rank()) {
      (all[rank] = *this).send_to_others(transport);
    } else {
      all[rank].receive_from(rank, transport);
    }
  }
  return all;
}

}  // namespace plait::engine
