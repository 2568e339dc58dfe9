// The Server of http.h: it listens, accepts connections and stops.
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <csignal>
#include <optional>

#include "base/error.h"
#include "base/log.h"
#include "base/sockets.h"
#include "server/http.h"
#include "server/http/connection_pool.h"

namespace plait::server::http {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

constexpr auto kAcceptRetryTime = std::chrono::milliseconds(100);

}  // namespace

class Server::Listener {
 public:
  Listener(const std::string& host, int port, std::shared_ptr<MemoryLedger> ledger,
           const Limits& limits);

  void accept(Handler& handler);
  void drain();
  void close_all();
  void await_signal();

  asio::io_context io{1};
  ConnectionPool connections;
  std::string url;
  bool is_loopback = false;
  asio::steady_timer stop_timer{io};

 private:
  tcp::acceptor acceptor_{io};
  asio::steady_timer accept_timer_{io};
  bool accept_is_failing_ = false;
  std::optional<asio::signal_set> signals_;
};

Server::Listener::Listener(const std::string& host, int port, std::shared_ptr<MemoryLedger> ledger,
                           const Limits& limits)
    : connections(io, std::move(ledger), limits) {
  error_code error;
  const auto found =
      tcp::resolver(io).resolve(host, std::to_string(port), tcp::resolver::passive, error);
  if (error || found.empty()) {
    fail("Cannot listen on \"{}\": {}. Give --host an address of this machine.", host,
         error.message());
  }
  // "localhost" has two addresses, and every client tries the IPv4 one.
  tcp::endpoint endpoint = found.begin()->endpoint();
  for (const auto& entry : found) {
    if (endpoint.address().is_v6() && entry.endpoint().address().is_v4()) endpoint = entry;
  }
  acceptor_.open(endpoint.protocol(), error);
  if (!error)
    acceptor_.set_option(tcp::acceptor::reuse_address(listeners_need_address_reuse()), error);
  if (!error) acceptor_.bind(endpoint, error);
  if (!error) acceptor_.listen(tcp::acceptor::max_listen_connections, error);
  if (error) {
    const bool is_the_port =
        error == asio::error::address_in_use || error == asio::error::access_denied;
    fail("Cannot listen on {} port {}: {}. Choose another with {}.", host, port, error.message(),
         is_the_port ? "--port" : "--host");
  }
  is_loopback =
      !endpoint.address().is_unspecified() && is_local_address(endpoint.address().to_string());
  const std::string address = endpoint.address().to_string();
  url = fmt::format("http://{}:{}", endpoint.address().is_v6() ? "[" + address + "]" : address,
                    acceptor_.local_endpoint().port());
}

void Server::Listener::accept(Handler& handler) {
  acceptor_.async_accept([this, &handler](error_code error, tcp::socket socket) {
    if (!acceptor_.is_open()) return;
    const bool lacks_descriptors = error == asio::error::no_descriptors ||
                                   error == boost::system::errc::too_many_files_open_in_system;
    if (lacks_descriptors && connections.evict_quiet_client()) return accept(handler);
    if (error) {
      // The client stays in the system's backlog until there is room for it.
      if (!accept_is_failing_) log::warning("New connections must wait: {}.", error.message());
      accept_is_failing_ = true;
      accept_timer_.expires_after(kAcceptRetryTime);
      accept_timer_.async_wait([this, &handler](error_code /*cancelled*/) { accept(handler); });
      return;
    }
    accept_is_failing_ = false;
    connections.add(std::move(socket), handler);
    accept(handler);
  });
}

void Server::Listener::drain() {
  acceptor_.close();
  connections.drain();
}

void Server::Listener::close_all() {
  acceptor_.close();
  signals_.reset();
  connections.close_all();
}

void Server::Listener::await_signal() {
  if (!signals_) signals_.emplace(io, SIGINT, SIGTERM);
  signals_->async_wait([this](error_code error, int signal) {
    if (error) return;
    if (signal == SIGINT || connections.is_draining()) return io.stop();
    log::info("Finishing the requests under way. A second signal stops at once.");
    await_signal();
    drain();
  });
}

Server::Server(const std::string& host, int port, std::shared_ptr<MemoryLedger> ledger,
               const Limits& limits)
    : listener_(std::make_unique<Listener>(host, port, std::move(ledger), limits)) {}

Server::~Server() = default;

const std::string& Server::url() const { return listener_->url; }
bool Server::is_loopback() const { return listener_->is_loopback; }

void Server::run(Handler& handler) {
  listener_->accept(handler);
  listener_->io.run();
  listener_->close_all();
}

void Server::post(std::function<void()> task) { asio::post(listener_->io, std::move(task)); }
bool Server::drop_stalled_reader() { return listener_->connections.drop_stalled_reader(); }

void Server::let_large_bodies_wait() { listener_->connections.let_large_bodies_wait(); }
void Server::stop() { listener_->io.stop(); }

void Server::stop_after(std::chrono::milliseconds time) {
  listener_->stop_timer.expires_after(time);
  listener_->stop_timer.async_wait([this](error_code error) {
    if (!error) stop();
  });
}

void Server::drain() { listener_->drain(); }
void Server::stop_on_signals() { listener_->await_signal(); }

}  // namespace plait::server::http
