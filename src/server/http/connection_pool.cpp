#include "server/http/connection_pool.h"

#include <boost/asio/post.hpp>
#include <utility>

#include "base/units.h"
#include "server/http/connection.h"

namespace plait::server::http {
namespace {

// A request up to this size may evict any other that is arriving. If large ones could, they would
// keep evicting each other, and none might arrive whole.
constexpr size_t kOrdinaryRequestBytes = 256 * kKiB;
constexpr auto kCleanupDelay = std::chrono::milliseconds(250);

}  // namespace

ConnectionPool::ConnectionPool(boost::asio::io_context& io, std::shared_ptr<MemoryLedger> ledger,
                               const Limits& limits)
    : io_(io),
      ledger_(std::move(ledger)),
      limits_(limits),
      read_buffer_(64 * kKiB),
      cleanup_(io, [this] { ledger_->release_late_frees(); }) {}

void ConnectionPool::add(boost::asio::ip::tcp::socket socket, Handler& handler) {
  const auto connection = std::make_shared<Connection>(*this, std::move(socket), handler);
  connection->place = {.list = &receiving_,
                       .entry = receiving_.insert(receiving_.end(), connection)};
  connection->await_request();
}

void ConnectionPool::drain() {
  is_draining_ = true;
  for (const auto& connection : all()) connection->close_when_answered();
  if (receiving_.empty() && answering_.empty()) io_.stop();
}

void ConnectionPool::close_all() {
  for (const auto& connection : all()) connection->close();
}

bool ConnectionPool::evict_quiet_client() {
  const std::shared_ptr<Connection> victim = slowest_sender(nullptr, /*must_be_quiet=*/true);
  if (!victim) return false;
  victim->evict();
  victim->close();
  return true;
}

bool ConnectionPool::drop_stalled_reader() {
  const std::shared_ptr<Connection> victim = worst_reader(nullptr, SIZE_MAX);
  if (victim) victim->evict();
  return victim != nullptr;
}

void ConnectionPool::mark_receiving(Connection& connection) { move_to(receiving_, connection); }

void ConnectionPool::mark_answering(Connection& connection) { move_to(answering_, connection); }

void ConnectionPool::remove(Connection& connection) {
  connection.place.list->erase(connection.place.entry);
  cleanup_.set(kCleanupDelay, nullptr);
  if (is_draining_ && receiving_.empty() && answering_.empty()) io_.stop();
}

// A body that could never fit is refused at once.
bool ConnectionPool::take_turn(Connection& connection, size_t body_bytes) {
  if (!turns_ || body_bytes <= kOrdinaryRequestBytes ||
      body_bytes > ledger_->max_charge(MemoryUse::connections)) {
    return true;
  }
  return turns_->take(&connection, body_bytes, [this, &connection] {
    mark_receiving(connection);
    boost::asio::post(io_, [self = connection.shared_from_this()] { self->resume_body(); });
  });
}

void ConnectionPool::end_turn(const Connection& connection) {
  if (turns_) turns_->end(&connection);
}

void ConnectionPool::evict_quiet_body() {
  for (const std::shared_ptr<Connection>& connection : receiving_) {
    if (Clock::now() - connection->place.since < limits_.stall_time) return;
    if (turns_->has_turn(connection.get())) return std::shared_ptr(connection)->evict();
  }
}

bool ConnectionPool::make_room(const Connection& asking, MemoryCharge& charge, size_t bytes) {
  while (!charge.try_resize(bytes)) {
    if (bytes > ledger_->max_charge(charge.use())) return false;
    const std::shared_ptr<Connection> victim =
        charge.use() == MemoryUse::replies ? worst_reader(&asking, bytes)
                                           : slowest_sender(&asking, bytes > kOrdinaryRequestBytes);
    if (!victim) return false;
    victim->evict();
  }
  return true;
}

void ConnectionPool::move_to(List& list, Connection& connection) {
  Place& place = connection.place;
  list.splice(list.end(), *std::exchange(place.list, &list), place.entry);
  place.since = Clock::now();
}

std::vector<std::shared_ptr<Connection>> ConnectionPool::all() const {
  std::vector<std::shared_ptr<Connection>> connections(receiving_.begin(), receiving_.end());
  connections.insert(connections.end(), answering_.begin(), answering_.end());
  return connections;
}

std::shared_ptr<Connection> ConnectionPool::slowest_sender(const Connection* except,
                                                           bool must_be_quiet) const {
  for (const std::shared_ptr<Connection>& connection : receiving_) {
    if (connection.get() == except) continue;
    const bool is_quiet = Clock::now() - connection->place.since >= limits_.quiet_time;
    return is_quiet || !must_be_quiet ? connection : nullptr;
  }
  return nullptr;
}

// Clients that have stopped reading go first, and then the largest that holds over `min_bytes`.
std::shared_ptr<Connection> ConnectionPool::worst_reader(const Connection* except,
                                                         size_t min_bytes) const {
  const Clock::time_point now = Clock::now();
  std::shared_ptr<Connection> worst;
  std::pair worst_rank(false, min_bytes);
  for (const std::shared_ptr<Connection>& connection : answering_) {
    if (connection.get() == except || !connection->has_buffered_bytes()) continue;
    const std::pair rank(connection->is_stalled(now), connection->charged_bytes());
    if (rank <= worst_rank) continue;
    worst = connection;
    worst_rank = rank;
  }
  return worst;
}

}  // namespace plait::server::http
