#include "api/responses/store.h"

#include <iterator>
#include <utility>

#include "api/field.h"
#include "base/error.h"

namespace plait::api::responses {
namespace {

constexpr size_t kEntryBytes = 512;  // This covers the ids, the index and the allocator's overhead.

}  // namespace

size_t stored_text_bytes(const std::vector<Message>& messages) {
  size_t bytes = kEntryBytes + messages.capacity() * sizeof(Message);
  for (const Message& message : messages) {
    for (const auto* text :
         {&message.content, &message.name, &message.tool_call_id, &message.reasoning_content}) {
      if (*text) bytes += (*text)->capacity();
    }
    bytes +=
        message.images.capacity() * kEntryBytes + message.part_breaks.capacity() * sizeof(size_t);
    bytes += message.tool_calls.capacity() * sizeof(ToolCall);
    for (const ToolCall& call : message.tool_calls) {
      bytes += call.id.capacity() + call.name.capacity() + call.arguments_json.capacity();
    }
  }
  return bytes;
}

bool Store::add(StoredResponse response, std::vector<Message> messages) {
  auto turn = std::make_shared<Turn>(Turn{{ledger_, MemoryUse::stored}, std::move(messages)});
  size_t turn_bytes = stored_text_bytes(turn->messages);
  for (const Message& message : turn->messages) {
    for (const MessageImage& each : message.images) turn_bytes += each.image.bytes().size();
  }
  size_t earlier_bytes = 0;
  for (const auto& earlier : response.turns) earlier_bytes += earlier->memory.bytes();
  response.turns.push_back(turn);
  response.turns.shrink_to_fit();
  response.json.shrink_to_fit();
  const size_t own_bytes = kEntryBytes + response.json.capacity() +
                           response.turns.capacity() * sizeof(Turns::value_type);
  // One that could never fit must not empty the store.
  if (earlier_bytes + turn_bytes + own_bytes > ledger_->max_charge(MemoryUse::stored)) return false;

  const std::lock_guard lock(mutex_);
  response.memory = {ledger_, MemoryUse::stored};
  if (!make_room(turn->memory, turn_bytes) || !make_room(response.memory, own_bytes)) return false;
  entries_.push_front(std::make_shared<const StoredResponse>(std::move(response)));
  by_id_.emplace(entries_.front()->id, entries_.begin());
  return true;
}

std::shared_ptr<const StoredResponse> Store::find(std::string_view id, std::string_view owner) {
  const std::lock_guard lock(mutex_);
  const auto entry = place_of(id, owner);
  if (entry == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, entry);
  return *entry;
}

bool Store::remove(std::string_view id, std::string_view owner) {
  const std::lock_guard lock(mutex_);
  const auto entry = place_of(id, owner);
  if (entry == entries_.end()) return false;
  drop(entry);
  return true;
}

Store::Entries::iterator Store::place_of(std::string_view id, std::string_view owner) {
  const auto found = by_id_.find(id);
  return found == by_id_.end() || (*found->second)->owner != owner ? entries_.end() : found->second;
}

bool Store::make_room(MemoryCharge& charge, size_t bytes) {
  while (!charge.try_resize(bytes)) {
    if (entries_.empty()) return false;
    drop(std::prev(entries_.end()));
  }
  return true;
}

void Store::drop(Entries::iterator entry) {
  by_id_.erase((*entry)->id);
  entries_.erase(entry);
}

std::string not_stored_message(std::string_view id) {
  return fmt::format(
      "response with id {} not found. It was deleted or never stored, or has made way for newer "
      "ones. Send the whole conversation as input.",
      excerpt(id));
}

}  // namespace plait::api::responses
