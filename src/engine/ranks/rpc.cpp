#include "engine/ranks/rpc.h"

#include <algorithm>
#include <array>

namespace plait::engine {
namespace {

// Returns the parts of the runs that lie within the segment.
std::vector<backend::ImageRun> own_images(const backend::Segment& segment) {
  std::vector<backend::ImageRun> parts;
  for (const backend::ImageRun& run : segment.images) {
    const int first = std::max(run.first_position, segment.first_position);
    const int count = std::min(run.end(), segment.first_position + segment.token_count) - first;
    if (count <= 0) continue;
    const std::span<const float> row = run.row(first);
    parts.push_back({first, count, {row.data(), row.size() * count}});
  }
  return parts;
}

}  // namespace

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
            segment.long_rope, segment.adapter, segment.rope_positions, segment.rope_shift);
  }
  rpc.put(batch.input.size());
  std::vector<std::vector<backend::ImageRun>> images;
  std::vector<std::span<const float>> floats = {batch.input};
  size_t image_floats = 0;
  for (const backend::Segment& segment : batch.segments) {
    for (const backend::ImageRun& run : images.emplace_back(own_images(segment))) {
      image_floats += floats.emplace_back(run.rows).size();
    }
  }
  rpc.put(image_floats);
  for (const std::vector<backend::ImageRun>& runs : images) {
    rpc.put(runs.size());
    for (const auto& run : runs) rpc.put(run.first_position, run.token_count, run.rows.size());
  }
  rpc.send_to_others(transport);
  for (const std::span<const float> each : floats) {
    for (int other = 1; other < transport.ranks() && !each.empty(); ++other) {
      transport.exchange(std::array{backend::Transport::Outgoing{other, std::as_bytes(each)}}, {});
    }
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
             segment.long_rope, segment.adapter, tables.rope_positions, segment.rope_shift);
    segment.page_tables = tables.pages;
    segment.states = tables.states;
    segment.rope_positions = tables.rope_positions;
  }
  input_.resize(rpc.next<size_t>());
  batch_.input = input_;
  pass_bytes(transport, 0, std::as_writable_bytes(std::span(input_)), false);
  receive_images(rpc, transport);
  return batch_;
}

void ReceivedBatch::receive_images(Message& rpc, backend::Transport& transport) {
  // Growing it in place would take more than the plan allows for.
  if (const auto floats = rpc.next<size_t>(); floats > image_rows_.size()) {
    image_rows_ = std::vector<float>();
    image_rows_.resize(floats);
  }
  std::span<float> room = image_rows_;
  for (size_t index = 0; index < batch_.segments.size(); ++index) {
    std::vector<backend::ImageRun>& runs = tables_[index].images;
    runs.resize(rpc.next<size_t>());
    for (backend::ImageRun& run : runs) {
      rpc.take(run.first_position, run.token_count);
      const std::span<float> rows = room.first(rpc.next<size_t>());
      pass_bytes(transport, 0, std::as_writable_bytes(rows), false);
      run.rows = rows;
      room = room.subspan(rows.size());
    }
    batch_.segments[index].images = runs;
  }
}

}  // namespace plait::engine
