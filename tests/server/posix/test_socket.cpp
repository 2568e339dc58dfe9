#include "server/test_socket.h"

#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

namespace plait::test {

Socket::Socket(int port) : socket_(::socket(AF_INET, SOCK_STREAM, 0)) {
  const timeval patience{.tv_sec = 30};
  ::setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  EXPECT_EQ(::connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
}

Socket::~Socket() { ::close(socket_); }

int Socket::send(std::string_view bytes) const {
  return static_cast<int>(::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL));
}

int Socket::receive(std::span<char> out) const {
  return static_cast<int>(::recv(socket_, out.data(), out.size(), 0));
}

void Socket::half_close() const { ::shutdown(socket_, SHUT_WR); }

}  // namespace plait::test
