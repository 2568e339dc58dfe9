// The responses that later requests may read or go on from.
#pragma once
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/memory_ledger.h"
#include "plait/chat.h"

namespace plait::api::responses {

// What one response added to its conversation: its input and its output. Later responses share it,
// so a long conversation is in memory once, and outlives its first responses.
struct Turn {
  MemoryCharge memory;
  std::vector<Message> messages;
};
using Turns = std::vector<std::shared_ptr<const Turn>>;

// Gives what a Turn is charged, but for the files of its images.
size_t stored_text_bytes(const std::vector<Message>& messages);

struct StoredResponse {
  MemoryCharge memory;
  std::string id;
  std::string owner;
  std::string json;
  Turns turns;  // The last is its own.
};

// It keeps them in memory, within the ledger's share for that, and drops the least recently used
// to make room. Any thread may use it.
class Store {
 public:
  explicit Store(std::shared_ptr<MemoryLedger> ledger) : ledger_(std::move(ledger)) {}

  // `response` has the earlier turns, and no charge yet. Gives false if it cannot be made to fit.
  bool add(StoredResponse response, std::vector<Message> messages);

  // Gives null if this owner has none with that id.
  std::shared_ptr<const StoredResponse> find(std::string_view id, std::string_view owner);
  bool remove(std::string_view id, std::string_view owner);

 private:
  using Entries = std::list<std::shared_ptr<const StoredResponse>>;

  Entries::iterator place_of(std::string_view id, std::string_view owner);
  bool make_room(MemoryCharge& charge, size_t bytes);
  void drop(Entries::iterator entry);

  const std::shared_ptr<MemoryLedger> ledger_;
  std::mutex mutex_;
  Entries entries_;  // The most recently used is first.
  std::unordered_map<std::string_view, Entries::iterator> by_id_;
};

std::string not_stored_message(std::string_view id);  // It lacks its first word, such as "The".

}  // namespace plait::api::responses
