#include "server/test_socket.h"

#include <gtest/gtest.h>
#include <winsock2.h>

namespace plait::test {

// The server under test has started Winsock.
Socket::Socket(int port) : socket_(::socket(AF_INET, SOCK_STREAM, 0)) {
  const DWORD patience_ms = 30'000;
  ::setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, reinterpret_cast<const char*>(&patience_ms),
               sizeof patience_ms);
  sockaddr_in address{.sin_family = AF_INET, .sin_port = ::htons(port)};
  address.sin_addr.s_addr = ::htonl(INADDR_LOOPBACK);
  EXPECT_EQ(::connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
}

Socket::~Socket() { ::closesocket(socket_); }

int Socket::send(std::string_view bytes) const {
  return ::send(socket_, bytes.data(), static_cast<int>(bytes.size()), 0);
}

int Socket::receive(std::span<char> out) const {
  return ::recv(socket_, out.data(), static_cast<int>(out.size()), 0);
}

void Socket::half_close() const { ::shutdown(socket_, SD_SEND); }

}  // namespace plait::test
