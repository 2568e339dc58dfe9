// One client's socket. It moves bytes between the socket and its reader and writer, hands requests
// to the handler one at a time, and keeps its memory charged and its time limited.
#pragma once
#include <boost/asio/ip/tcp.hpp>
#include <functional>
#include <memory>

#include "server/http.h"
#include "server/http/connection_pool.h"
#include "server/http/deadline.h"
#include "server/http/request_reader.h"
#include "server/http/response_writer.h"

namespace plait::server::http {

class Connection final : public Exchange, public std::enable_shared_from_this<Connection> {
 public:
  Connection(ConnectionPool& pool, boost::asio::ip::tcp::socket socket, Handler& handler);

  void await_request();
  void resume_body();  // Its turn has come.
  void close_when_answered();
  void evict();  // Frees its memory for another client, and tells this one why if it can.
  void close();

  size_t charged_bytes() const { return memory_.bytes(); }
  bool has_buffered_bytes() const { return writer_.unsent_bytes() + reader_.unparsed_bytes() > 0; }
  bool is_stalled(Clock::time_point now) const;

  bool reply(Response response) override;
  void begin_stream(std::string_view content_type) override;
  void write(std::string_view events) override;
  void end_stream(std::string_view last_events) override;
  bool is_behind() const override;
  void on_disconnect(std::function<void()> action) override;
  void on_silence(std::function<void()> action) override;

  ConnectionPool::Place place;  // The pool alone uses this.

 private:
  // A request is received, answered by the handler, and flushed. After a refusal, the connection
  // lingers to discard the rest of the request, and then closes.
  enum class State { receiving, answering, flushing, lingering, closed };

  void await_input();
  void on_readable(boost::system::error_code error);
  void on_end_of_input();
  void probe_client();
  void parse();
  void screen();
  void await_turn();
  void await_body();
  void dispatch();

  Response refusal(int status, std::string_view message);
  void refuse(int status, std::string_view message);
  void refuse(Response response);
  void refuse_for_lack_of_memory(MemoryUse use);
  void finish_reply();
  void flush();
  void await_writable();
  void on_reply_sent();

  size_t needed_bytes() const;
  bool charge(MemoryUse use, size_t extra_bytes = 0);
  void charge_or_drop();
  void expire_after(Clock::duration time) { deadline_.set(time, shared_from_this()); }
  void on_timeout();
  void report_disconnect();
  void report_silence();
  void stop_reporting_silence();

  ConnectionPool& pool_;
  const Limits& limits_;
  Handler& handler_;
  MemoryCharge memory_;
  boost::asio::ip::tcp::socket socket_;
  RequestReader reader_;
  ResponseWriter writer_;
  Deadline deadline_;
  Deadline silence_;
  State state_ = State::receiving;
  std::function<void()> on_disconnect_;
  std::function<void()> on_silence_;
  std::function<Response(int, std::string_view)> screened_refusal_;

  bool is_reading_ = false;
  bool has_begun_ = false;  // Some of the request has come.
  bool awaits_turn_ = false;
  bool has_input_ended_ = false;
  bool was_refused_ = false;
  Clock::time_point body_start_;
  size_t credited_body_bytes_ = 0;  // The body's size when the pool last heard of its progress.

  bool is_blocked_ = false;  // The socket takes no more until the client reads.
  bool has_last_deadline_ = false;
  Clock::time_point blocked_since_;
};

}  // namespace plait::server::http
