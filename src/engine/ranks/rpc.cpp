#include "engine/ranks/rpc.h"

#include <array>

namespace plait::engine {

void put_places(Message& message, std::span<const Place> places) {
  message.put(places.size());
  for (const Place& place : places) {
    message.put(place.device, place.budget.bytes, place.budget.source, place.is_shared,
                place.driver_bytes);
  }
}

std::vector<Place> take_places(Message& message) {
  std::vector<Place> places(message.next<size_t>());
  for (Place& place : places) {
    message.take(place.device, place.budget.bytes, place.budget.source, place.is_shared,
                 place.driver_bytes);
  }
  return places;
}

void send_batch(Message& rpc, const backend::Batch& batch, backend::Transport& transport) {
  rpc.put(batch.tokens, batch.copies, batch.state_copies, batch.segments.size());
  for (const backend::Segment& segment : batch.segments) {
    rpc.put(segment.first_position, segment.token_count, segment.page_tables, segment.states,
            segment.long_rope, segment.adapter);
  }
  rpc.put(batch.input.size());
  rpc.send_to_others(transport);
  for (int other = 1; other < transport.ranks() && !batch.input.empty(); ++other) {
    transport.exchange(std::array{backend::Transport::Outgoing{other, std::as_bytes(batch.input)}},
                       {});
  }
}

Message saved_sizes(const backend::Executor& executor) {
  return Message::of(executor.saved_bytes(backend::PageKind::kv),
                     executor.saved_bytes(backend::PageKind::state));
}

void pass_bytes(backend::Transport& transport, int rank, std::span<std::byte> bytes, bool sends) {
  if (bytes.empty()) return;
  if (sends) return transport.exchange(std::array{backend::Transport::Outgoing{rank, bytes}}, {});
  transport.exchange({}, std::array{backend::Transport::Incoming{rank, bytes}});
}

const backend::Batch& ReceivedBatch::receive(Message& rpc, backend::Transport& transport) {
  rpc.take(batch_.tokens, batch_.copies, batch_.state_copies);
  batch_.segments.resize(rpc.next<size_t>());
  if (tables_.size() < batch_.segments.size()) tables_.resize(batch_.segments.size());
  for (size_t index = 0; index < batch_.segments.size(); ++index) {
    backend::Segment& segment = batch_.segments[index];
    Tables& tables = tables_[index];
    rpc.take(segment.first_position, segment.token_count, tables.pages, tables.states,
             segment.long_rope, segment.adapter);
    segment.page_tables = tables.pages;
    segment.states = tables.states;
  }
  input_.resize(rpc.next<size_t>());
  batch_.input = input_;
  if (!input_.empty()) {
    transport.exchange(
        {}, std::array{backend::Transport::Incoming{0, std::as_writable_bytes(std::span(input_))}});
  }
  return batch_;
}

}  // namespace plait::engine
