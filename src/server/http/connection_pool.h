// A server's open connections, and the choice of which one to evict when memory or descriptors run
// short. Only the serving thread uses it.
#pragma once
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "server/http.h"
#include "server/http/body_turns.h"
#include "server/http/deadline.h"

namespace plait::server::http {

class Connection;

class ConnectionPool {
 public:
  using List = std::list<std::shared_ptr<Connection>>;
  struct Place {
    List* list = nullptr;
    List::iterator entry;
    Clock::time_point since;
  };

  ConnectionPool(boost::asio::io_context& io, std::shared_ptr<MemoryLedger> ledger,
                 const Limits& limits);

  void add(boost::asio::ip::tcp::socket socket, Handler& handler);
  void drain();  // Closes each connection once it is answered, and then stops the context.
  void close_all();
  void let_large_bodies_wait() { turns_.emplace(*ledger_); }

  // Each of these evicts one connection, and gives false if none qualifies.
  bool evict_quiet_client();
  bool drop_stalled_reader();

  // The rest is for the connections.
  boost::asio::io_context& io() const { return io_; }
  const std::shared_ptr<MemoryLedger>& ledger() const { return ledger_; }
  const Limits& limits() const { return limits_; }
  bool is_draining() const { return is_draining_; }
  // Connections read only when their sockets are ready, so they can share one buffer.
  std::span<char> read_buffer() { return read_buffer_; }

  void mark_receiving(Connection& connection);  // This also records that it has made progress.
  void mark_answering(Connection& connection);
  void remove(Connection& connection);

  // Gives false if the connection must leave its body unread until its resume_body().
  bool take_turn(Connection& connection, size_t body_bytes);
  void end_turn(const Connection& connection);
  void evict_quiet_body();  // Takes the turn from one that has stopped sending, if there is one.

  // Resizes the charge, and evicts other connections if that is what it takes.
  bool make_room(const Connection& asking, MemoryCharge& charge, size_t bytes);

 private:
  void move_to(List& list, Connection& connection);
  std::vector<std::shared_ptr<Connection>> all() const;
  std::shared_ptr<Connection> slowest_sender(const Connection* except, bool must_be_quiet) const;
  std::shared_ptr<Connection> worst_reader(const Connection* except, size_t min_bytes) const;

  boost::asio::io_context& io_;
  const std::shared_ptr<MemoryLedger> ledger_;
  const Limits limits_;
  std::vector<char> read_buffer_;
  // The server waits for these to send. They are in LRU order, by their last progress.
  List receiving_;
  List answering_;
  std::optional<BodyTurns> turns_;
  Deadline cleanup_;
  bool is_draining_ = false;
};

}  // namespace plait::server::http
