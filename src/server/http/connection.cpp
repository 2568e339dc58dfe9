#include "server/http/connection.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/asio/post.hpp>
#include <utility>

#include "base/log.h"
#include "base/units.h"

namespace plait::server::http {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

// This covers the connection, Asio's state for it, a refusal, and the handler's record of a call.
constexpr size_t kConnectionBytes = 3 * kKiB;
constexpr size_t kBackpressureBytes = 64 * kKiB;  // It comes on top of what the system buffers.
constexpr size_t kMaxPipelinedBytes = 16 * kKiB;
constexpr size_t kSmallReplyBytes = 16 * kKiB;  // The system usually takes this much at once.
constexpr auto kLingerTime = std::chrono::seconds(10);
constexpr auto kFirstProbeInterval = std::chrono::milliseconds(20);

std::string size_text(size_t bytes) { return format_bytes(static_cast<std::int64_t>(bytes)); }

}  // namespace

Connection::Connection(ConnectionPool& pool, tcp::socket socket, Handler& handler)
    : pool_(pool),
      limits_(pool.limits()),
      handler_(handler),
      memory_(pool.ledger(), MemoryUse::connections),
      socket_(std::move(socket)),
      reader_(limits_),
      deadline_(pool.io(), [this] { on_timeout(); }),
      silence_(pool.io(), [this] { report_silence(); }) {
  error_code ignored;
  socket_.set_option(tcp::no_delay(true), ignored);
  socket_.non_blocking(true, ignored);
}

void Connection::await_request() {
  state_ = State::receiving;
  has_begun_ = false;
  screened_refusal_ = nullptr;
  writer_.reset();
  pool_.mark_receiving(*this);
  expire_after(limits_.idle_time);
  parse();
  if (!has_input_ended_) return await_input();
  state_ == State::receiving ? close() : probe_client();
}

void Connection::resume_body() {
  if (!std::exchange(awaits_turn_, false)) return;
  body_start_ = Clock::now();
  parse();
  await_input();
}

void Connection::close_when_answered() {
  writer_.close_after_reply();
  if (state_ == State::receiving || state_ == State::lingering) close();
}

void Connection::evict() {
  if (state_ == State::receiving && has_begun_) {
    const bool frees_much = memory_.bytes() > 4 * kConnectionBytes;
    refuse(429,
           "The server is short of memory or connections, and this request was the slowest to "
           "arrive. Try again shortly.");
    if (frees_much) return;
  } else if (!was_refused_ && has_buffered_bytes()) {
    log::info("Dropped a client with {} unread, for lack of memory.",
              size_text(writer_.unsent_bytes()));
  }
  close();
}

void Connection::close() {
  if (state_ == State::closed) return;
  state_ = State::closed;
  error_code ignored;
  socket_.close(ignored);
  deadline_.cancel();
  stop_reporting_silence();
  reader_.discard();
  writer_ = {};
  memory_.shrink_to(0);
  report_disconnect();
  awaits_turn_ = false;
  pool_.end_turn(*this);
  pool_.remove(*this);
}

bool Connection::is_stalled(Clock::time_point now) const {
  return is_blocked_ && now - blocked_since_ >= limits_.stall_time;
}

bool Connection::reply(Response response) {
  if (state_ != State::answering) return false;
  const size_t bytes = response.body.size();
  const bool fits = bytes <= kSmallReplyBytes || charge(MemoryUse::replies, bytes);
  if (!fits) {
    const MemoryShortage shortage = pool_.ledger()->shortage(MemoryUse::replies, bytes);
    response = refusal(shortage.is_temporary() ? 429 : 400, shortage.what());
  }
  writer_.add_response(std::move(response));
  finish_reply();
  return fits;
}

void Connection::begin_stream(std::string_view content_type) {
  if (state_ != State::answering) return;
  writer_.begin_stream(content_type);
  flush();
}

void Connection::write(std::string_view events) {
  if (state_ != State::answering) return;
  if (on_silence_) silence_.set(limits_.silence_time, shared_from_this());
  writer_.add_chunk(events);
  flush();
}

void Connection::end_stream(std::string_view last_events) {
  if (state_ != State::answering) return;
  writer_.add_chunk(last_events);
  writer_.end_stream();
  finish_reply();
}

bool Connection::is_behind() const { return writer_.unsent_bytes() > kBackpressureBytes; }

void Connection::on_disconnect(std::function<void()> action) {
  on_disconnect_ = std::move(action);
  if (state_ == State::closed || was_refused_) report_disconnect();
}

void Connection::on_silence(std::function<void()> action) {
  if (state_ != State::answering) return;
  on_silence_ = std::move(action);
  silence_.set(limits_.silence_time, shared_from_this());
}

// It keeps reading while a request is being answered, because that is how a disconnect shows.
void Connection::await_input() {
  // A client that sends requests far ahead of the replies has to wait.
  const bool is_full = state_ != State::receiving && reader_.unparsed_bytes() > kMaxPipelinedBytes;
  if (is_reading_ || is_full || awaits_turn_ || state_ == State::closed) return;
  is_reading_ = true;
  socket_.async_wait(tcp::socket::wait_read,
                     [self = shared_from_this()](error_code error) { self->on_readable(error); });
}

void Connection::on_readable(error_code error) {
  is_reading_ = false;
  if (state_ == State::closed) return;
  const std::span<char> buffer = pool_.read_buffer();
  size_t count = 0;
  if (!error) count = socket_.read_some(asio::buffer(buffer.data(), buffer.size()), error);
  if (error == asio::error::eof) return on_end_of_input();
  if (error && error != asio::error::would_block) return close();
  if (!was_refused_) {
    reader_.append({buffer.data(), count});
    state_ == State::receiving ? parse() : charge_or_drop();
  }
  await_input();
}

// A client that has left and one that has only half-closed look alike until they are written to.
// Then the first one's system resets the connection.
void Connection::on_end_of_input() {
  if (state_ == State::receiving || state_ == State::lingering) return close();
  has_input_ended_ = true;
  socket_.async_wait(tcp::socket::wait_error,
                     [self = shared_from_this()](error_code /*error*/) { self->close(); });
  probe_client();
}

// Later probes find a client that leaves after half-closing, or that left from behind a tunnel.
void Connection::probe_client() {
  if (state_ != State::answering || is_blocked_) return;
  const int probes = writer_.add_probe();
  if (probes == 0) return;
  Clock::duration interval = kFirstProbeInterval;
  for (int earlier = 1; earlier < probes; ++earlier) interval *= 3;
  expire_after(interval);
  flush();
}

void Connection::parse() {
  if (reader_.unparsed_bytes() > 0 && !std::exchange(has_begun_, true)) {
    pool_.mark_receiving(*this);
    expire_after(limits_.header_time);
  }
  while (state_ == State::receiving && !awaits_turn_) {
    switch (reader_.advance()) {
      case RequestReader::Event::header:
        screen();
        if (state_ == State::receiving) await_turn();
        break;
      case RequestReader::Event::request:
        return dispatch();
      case RequestReader::Event::failure:
        return refuse(reader_.failure().status, reader_.failure().message);
      case RequestReader::Event::need_more:
        if (!charge(MemoryUse::connections))
          return refuse_for_lack_of_memory(MemoryUse::connections);
        if (reader_.has_header()) await_body();
        return;
    }
  }
}

void Connection::screen() {
  Screening screening = handler_.screen(reader_.header());
  writer_.reset(reader_.framing(), std::move(screening.headers));
  screened_refusal_ = std::move(screening.refusal);
  body_start_ = Clock::now();
  credited_body_bytes_ = 0;
  if (!screening.response) return;
  if (reader_.framing().has_body) return refuse(std::move(*screening.response));
  reader_.take_request();
  state_ = State::answering;
  pool_.mark_answering(*this);
  reply(std::move(*screening.response));
}

void Connection::await_turn() {
  awaits_turn_ = !pool_.take_turn(*this, reader_.stated_body_bytes());
  if (!awaits_turn_) return;
  expire_after(limits_.quiet_time);
  if (!charge(MemoryUse::connections)) refuse_for_lack_of_memory(MemoryUse::connections);
}

void Connection::await_body() {
  const size_t bytes = reader_.body_bytes();
  if (bytes >= credited_body_bytes_ + limits_.body_bytes_per_second) {
    credited_body_bytes_ = bytes;
    pool_.mark_receiving(*this);
  }
  const std::chrono::seconds earned(bytes / limits_.body_bytes_per_second);
  const Clock::duration lag = Clock::now() - (body_start_ + earned);
  expire_after(limits_.idle_time - std::max(lag, Clock::duration::zero()));
  // The body is asked for only now that it is within the limit and has its memory.
  if (writer_.add_continue_if_expected()) flush();
}

void Connection::dispatch() {
  state_ = State::answering;
  pool_.mark_answering(*this);
  handler_.handle(reader_.take_request(), shared_from_this());
  // A reply that is sent at once needs no more memory, so a full server still answers /health.
  if (state_ != State::answering || charge(MemoryUse::replies)) return;
  report_disconnect();
  writer_.is_streaming() ? close() : refuse_for_lack_of_memory(MemoryUse::replies);
}

Response Connection::refusal(int status, std::string_view message) {
  return screened_refusal_ ? screened_refusal_(status, message) : handler_.refusal(status, message);
}

void Connection::refuse(int status, std::string_view message) { refuse(refusal(status, message)); }

void Connection::refuse(Response response) {
  was_refused_ = true;
  reader_.discard();
  pool_.mark_receiving(*this);
  writer_.close_after_reply();
  writer_.add_response(std::move(response));
  finish_reply();
}

void Connection::refuse_for_lack_of_memory(MemoryUse use) {
  const MemoryShortage shortage = pool_.ledger()->shortage(use, needed_bytes());
  refuse(shortage.is_temporary() ? 429 : 413, shortage.what());
  if (memory_.bytes() == 0) close();  // There is no room even to linger.
}

void Connection::finish_reply() {
  state_ = State::flushing;
  on_disconnect_ = nullptr;
  awaits_turn_ = false;
  pool_.end_turn(*this);
  stop_reporting_silence();
  flush();
}

void Connection::flush() {
  while (!is_blocked_ && writer_.unsent_bytes() > 0) {
    const std::string_view bytes = writer_.next_bytes();
    error_code error;
    const size_t count = socket_.write_some(asio::buffer(bytes.data(), bytes.size()), error);
    if (error == asio::error::would_block) {
      await_writable();
    } else if (error) {
      return close();
    } else {
      writer_.mark_sent(count);
    }
  }
  const bool is_sent = writer_.unsent_bytes() == 0;
  if (is_sent || was_refused_ || state_ == State::receiving) {
    memory_.shrink_to(needed_bytes());
  } else {
    charge_or_drop();
  }
  // Going on from here would call the handler from inside its own call.
  if (is_sent && state_ == State::flushing) {
    asio::post(pool_.io(), [self = shared_from_this()] { self->on_reply_sent(); });
  }
}

void Connection::await_writable() {
  is_blocked_ = true;
  blocked_since_ = Clock::now();
  // A client that reads a little at a time must not keep the server from exiting.
  const bool is_last = pool_.is_draining() && state_ == State::flushing;
  if (!std::exchange(has_last_deadline_, is_last)) expire_after(limits_.idle_time);
  socket_.async_wait(tcp::socket::wait_write, [self = shared_from_this()](error_code error) {
    self->is_blocked_ = false;
    error || self->state_ == State::closed ? self->close() : self->flush();
  });
}

void Connection::on_reply_sent() {
  if (state_ == State::closed) return;
  if (was_refused_ && !has_input_ended_ && !pool_.is_draining()) {
    // Closing with input unread resets the connection, and the client may lose the refusal.
    state_ = State::lingering;
    error_code ignored;
    socket_.shutdown(tcp::socket::shutdown_send, ignored);
    expire_after(kLingerTime);
    await_input();
  } else if (writer_.keeps_alive()) {
    await_request();
  } else {
    close();
  }
}

size_t Connection::needed_bytes() const {
  return kConnectionBytes + reader_.memory_bytes() + writer_.memory_bytes() -
         (awaits_turn_ ? reader_.stated_body_bytes() : 0);
}

bool Connection::charge(MemoryUse use, size_t extra_bytes) {
  const size_t bytes = needed_bytes() + extra_bytes;
  if (use == memory_.use()) return pool_.make_room(*this, memory_, bytes);
  MemoryCharge moved(pool_.ledger(), use);
  if (!pool_.make_room(*this, moved, bytes)) return false;
  memory_ = std::move(moved);
  return true;
}

void Connection::charge_or_drop() {
  if (!charge(MemoryUse::replies)) evict();
}

void Connection::on_timeout() {
  if (awaits_turn_) {
    expire_after(limits_.quiet_time);
    return pool_.evict_quiet_body();
  }
  if (state_ == State::answering && !is_blocked_) {
    if (has_input_ended_) probe_client();
    return;
  }
  if (state_ != State::receiving || !has_begun_ || is_blocked_) return close();
  const auto seconds = [](std::chrono::duration<double> time) { return time.count(); };
  if (!reader_.has_header()) {
    return refuse(408, fmt::format("The request's header took over {:g} s to arrive.",
                                   seconds(limits_.header_time)));
  }
  refuse(408, fmt::format("The request's body paused, or fell behind {} a second, for {:g} s.",
                          size_text(limits_.body_bytes_per_second), seconds(limits_.idle_time)));
}

void Connection::report_disconnect() {
  if (on_disconnect_) asio::post(pool_.io(), std::exchange(on_disconnect_, nullptr));
}

void Connection::report_silence() {
  if (!on_silence_) return;
  silence_.set(limits_.silence_time, shared_from_this());
  const std::function<void()> action = on_silence_;  // Its write may close the connection.
  action();
}

void Connection::stop_reporting_silence() {
  on_silence_ = nullptr;
  silence_.cancel();
}

}  // namespace plait::server::http
