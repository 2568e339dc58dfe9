// A blocking connection to a port of this machine. Reads give up after 30 s, only to end a hang.
#pragma once
#include <cstdint>
#include <span>
#include <string_view>

namespace plait::test {

class Socket {
 public:
  explicit Socket(int port);
  ~Socket();
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;

  // These give the count of bytes, or -1.
  int send(std::string_view bytes) const;
  int receive(std::span<char> out) const;

  void half_close() const;

 private:
  std::intptr_t socket_;
};

}  // namespace plait::test
