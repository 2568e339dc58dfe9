// The messages between ranks. All ranks run the same build, so values travel as their bytes.
#pragma once
#include <cstring>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "backend/ranks/transport.h"
#include "base/error.h"

namespace plait::engine {

// An array is plain data.
template <class Value>
concept HasItsOwnSize = requires(Value value) {
  value.data();
}
&&!requires { std::tuple_size<Value>::value; };

// Read it in the order in which it was written.
class Message {
 public:
  template <class... Values>
  static Message of(const Values&... values) {
    Message message;
    message.put(values...);
    return message;
  }

  void clear() {
    bytes_.clear();
    read_ = 0;
  }

  // Each value is plain data, or a string, vector or span of such values.
  template <class... Values>
  void put(const Values&... values) {
    (put_one(values), ...);
  }
  template <class... Values>
  void take(Values&... values) {
    (take_one(values), ...);
  }
  template <class Value>
  Value next() {
    Value value{};
    take_one(value);
    return value;
  }

  void send_to_others(backend::Transport& transport);
  void receive_from(int rank, backend::Transport& transport);
  // Every rank calls it, and gets every rank's message.
  std::vector<Message> all_gather(backend::Transport& transport) const;

 private:
  template <class Value>
  void put_one(const Value& value) {
    if constexpr (HasItsOwnSize<Value>) {
      put_one(value.size());
      for (const auto& item : value) put_one(item);
    } else {
      static_assert(std::is_trivially_copyable_v<Value>);
      bytes_.resize(bytes_.size() + sizeof value);
      std::memcpy(&bytes_[bytes_.size() - sizeof value], &value, sizeof value);
    }
  }

  template <class Value>
  void take_one(Value& value) {
    if constexpr (HasItsOwnSize<Value>) {
      value.resize(next<size_t>());
      for (auto& item : value) take_one(item);
    } else {
      PLAIT_CHECK(read_ + sizeof value <= bytes_.size());
      std::memcpy(&value, &bytes_[read_], sizeof value);
      read_ += sizeof value;
    }
  }

  std::vector<std::byte> bytes_;
  size_t read_ = 0;
  std::vector<backend::Transport::Outgoing> sends_;
};

}  // namespace plait::engine
