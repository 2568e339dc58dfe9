// An asynchronous HTTP/1.1 server that knows nothing of models. One thread, the one inside run(),
// serves every connection, and only post() may be called from another. The implementation is in
// http/, which is the only code that sees Boost.
#pragma once
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/memory_ledger.h"

namespace plait::server::http {

struct Limits {
  size_t header_bytes = size_t{64} << 10;
  size_t body_bytes = size_t{64} << 20;
  // The time that a header may take, from its first byte.
  std::chrono::milliseconds header_time = std::chrono::seconds(30);
  // How long a client may go without sending or reading. Waiting for the handler does not count.
  std::chrono::milliseconds idle_time = std::chrono::minutes(2);
  // A body may fall behind this rate by the idle time, so that no trickle holds memory for ever.
  size_t body_bytes_per_second = size_t{16} << 10;
  // When memory or descriptors run short, a client that has sent next to nothing for `quiet_time`,
  // or read nothing for `stall_time`, makes way for any other.
  std::chrono::milliseconds quiet_time = std::chrono::seconds(1);
  std::chrono::milliseconds stall_time = std::chrono::seconds(5);
  // Proxies and clients give up on a stream that is silent for long. See Exchange::on_silence().
  std::chrono::milliseconds silence_time = std::chrono::seconds(5);
};

using Headers = std::vector<std::pair<std::string, std::string>>;

// Whether the text is an IP address by which a machine reaches only itself, such as 127.0.0.1, ::1
// or 0.0.0.0.
bool is_local_address(std::string_view text);

// All of a request that comes before its body.
struct RequestHeader {
  std::string method;  // HEAD arrives as GET, and the reply's body is dropped.
  std::string path;    // It is percent-decoded.
  std::string query;   // What follows the "?", as it was sent.
  // There is at most one Host. If the target was a whole URL, Host is that URL's.
  Headers fields;

  std::string_view field(std::string_view name) const;  // Gives nothing if there is none.
  size_t memory_bytes() const;
};

// A handler that keeps a request after it returns must charge the ledger for it.
struct Request {
  RequestHeader header;
  std::string body;
};

struct Response {
  int status = 200;
  std::string body;
  std::string_view content_type = "application/json";
  Headers headers;
};

// What the handler decides from a request's header alone.
struct Screening {
  Headers headers;                   // These are added to the reply, whichever it turns out to be.
  std::optional<Response> response;  // It is sent at once, and the body is never kept or handled.
  // If it is set, it takes the place of Handler::refusal() for this request.
  std::function<Response(int status, std::string_view message)> refusal;
};

// Carries the reply to one request: either reply(), or begin_stream(), any number of write() and
// end_stream(). Do not use it after that. Once the client has gone, or has been dropped for lack of
// memory, every call does nothing.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual bool reply(Response response) = 0;  // Gives false if it will not be sent.
  // Sends status 200. Server-sent events (SSE) have the type "text/event-stream".
  virtual void begin_stream(std::string_view content_type) = 0;
  virtual void write(std::string_view events) = 0;
  virtual void end_stream(std::string_view last_events) = 0;
  // Signals backpressure: so much of the stream is unread that the writer should hold the rest.
  virtual bool is_behind() const = 0;

  // The action runs at most once, if the client leaves or is dropped before the reply ends, and
  // never from inside one of the calls above.
  virtual void on_disconnect(std::function<void()> action) = 0;
  // The action runs each time that the stream has gone without a write() for the silence time.
  virtual void on_silence(std::function<void()> action) = 0;
};

// None of its functions may block or throw.
class Handler {
 public:
  virtual ~Handler() = default;

  virtual Screening screen(const RequestHeader& header) = 0;
  virtual void handle(Request request, std::shared_ptr<Exchange> exchange) = 0;  // May reply later.
  // Gives the reply to something that is not HTTP or is over a limit.
  virtual Response refusal(int status, std::string_view message) = 0;
};

// Exchanges must be released before the server is destroyed.
class Server {
 public:
  // Listens at once, or throws an Error. Port 0 takes any free port. All that the connections hold
  // is charged to the ledger.
  Server(const std::string& host, int port, std::shared_ptr<MemoryLedger> ledger,
         const Limits& limits = {});
  ~Server();

  const std::string& url() const;  // Such as "http://127.0.0.1:8000".
  bool is_loopback() const;

  void run(Handler& handler);  // Returns after stop() or drain(), with every connection closed.
  void post(std::function<void()> task);  // Has the serving thread run the task.
  // Frees memory for replies by dropping one client that has stopped reading, if there is one.
  bool drop_stalled_reader();
  // From now on, a large body that finds no memory waits for its turn, and is not refused.
  void let_large_bodies_wait();

  void stop();
  void stop_after(std::chrono::milliseconds time);
  void drain();            // Takes no more requests, and stops once those under way are answered.
  void stop_on_signals();  // From now on SIGTERM drains, and SIGINT or a second signal stops.

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace plait::server::http
