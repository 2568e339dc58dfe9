// Beast parses requests. Replies are few enough kinds to write directly, which lets one system call
// carry a whole step's events.
#include "server/connections.h"

#include <algorithm>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <charconv>
#include <optional>

#include "base/heap.h"
#include "base/log.h"
#include "base/units.h"

namespace plait::server::http {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
using asio::ip::tcp;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;

constexpr auto kLingerTime = std::chrono::seconds(10);
constexpr size_t kBehindBytes = 64 * kKiB;      // On top of what the system buffers.
constexpr size_t kKeptBufferBytes = 16 * kKiB;  // Larger buffers are freed once empty.
constexpr size_t kLargeBodyBytes = kMiB;

std::string_view view(beast::string_view text) { return {text.data(), text.size()}; }

std::string size_text(size_t bytes) { return format_bytes(static_cast<std::int64_t>(bytes)); }

std::string decoded_path(std::string_view target) {
  target = target.substr(0, target.find('?'));
  std::string path;
  for (size_t at = 0; at < target.size(); ++at) {
    const char* digits = target.data() + at + 1;
    unsigned char byte = 0;
    if (target[at] == '%' && at + 2 < target.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      path += static_cast<char>(byte);
      at += 2;
    } else {
      path += target[at];
    }
  }
  return path;
}

void clear_and_trim(std::string& buffer) {
  buffer.clear();
  if (buffer.capacity() > kKeptBufferBytes) buffer.shrink_to_fit();
}

}  // namespace

bool equal_ignoring_case(std::string_view first, std::string_view second) {
  return beast::iequals({first.data(), first.size()}, {second.data(), second.size()});
}

std::string_view Head::header(std::string_view name) const {
  for (const auto& [given, value] : headers) {
    if (equal_ignoring_case(given, name)) return value;
  }
  return {};
}

// Keeps reading while a request is being answered, because that is how a disconnect shows.
class Connections::Connection final : public Exchange,
                                      public std::enable_shared_from_this<Connection> {
 public:
  Connection(Connections& all, tcp::socket socket, Handler& handler)
      : all_(all),
        limits_(all.limits_),
        handler_(handler),
        socket_(std::move(socket)),
        timer_(all.io_) {
    error_code ignored;
    socket_.set_option(tcp::no_delay(true), ignored);
    socket_.non_blocking(true, ignored);
  }

  void await_request() {
    state_ = State::receiving;
    has_begun_ = head_only_ = is_streaming_ = false;
    reply_headers_.clear();
    share_.emplace(all_.body_budget_);
    parser_.emplace();
    parser_->header_limit(limits_.header_bytes);
    parser_->body_limit(limits_.body_bytes);
    expire_after(limits_.idle_time);
    parse();
    read();
  }

  void close_when_answered() {
    keep_alive_ = false;
    if (state_ == State::receiving || state_ == State::lingering) close();
  }

  void close() {
    if (state_ == State::closed) return;
    state_ = State::closed;
    error_code ignored;
    socket_.close(ignored);
    timer_.cancel();
    drop_request();
    count_answer();
    report_disconnect();
    all_.forget(shared_from_this());
  }

  size_t answer_bytes() const { return counted_bytes_; }
  bool is_stalled(Clock::time_point now) const {
    return is_writing_ && now - write_start_ > limits_.stall_time;
  }

  void give_up_answer() {
    const std::string limit = size_text(limits_.all_answers_bytes);
    if (state_ != State::answering || is_streaming_) {
      log::info("Dropped a client with {} unread, since all answers together may take {}.",
                size_text(counted_bytes_), limit);
      return close();
    }
    report_disconnect();
    if (held_back_bytes_ > limits_.all_answers_bytes) {
      return refuse(400, fmt::format("The answer is over the {} that this server has for answers. "
                                     "Stream it, or ask for less in each request.",
                                     limit));
    }
    refuse(429, fmt::format("There is no room for this answer, which has reached {}: all together "
                            "may take {}. Try again shortly, or stream it.",
                            size_text(counted_bytes_), limit));
  }

  void hold_back(size_t bytes) override {
    if (state_ != State::answering) return;
    held_back_bytes_ = bytes;
    count_answer();
    all_.keep_answers_within_limit();
  }

  bool reply(Response response) override {
    hold_back(response.body.size());
    if (state_ != State::answering) return false;
    send(std::move(response));
    return true;
  }

  void begin_stream() override {
    if (state_ != State::answering) return;
    is_streaming_ = true;
    keep_alive_ &= chunked_;  // HTTP/1.0 can end a stream only by closing.
    write_head({.headers = {{"Content-Type", "text/event-stream; charset=utf-8"},
                            {"Cache-Control", "no-cache"},
                            {"X-Accel-Buffering", "no"}}},
               chunked_ ? "Transfer-Encoding: chunked\r\n" : "");
    flush();
  }

  void write(std::string_view events) override {
    if (state_ != State::answering) return;
    write_chunk(events);
    flush();
    all_.keep_answers_within_limit();
  }

  void end_stream(std::string_view last_events) override {
    if (state_ != State::answering) return;
    write_chunk(last_events);
    if (chunked_) queued_ += "0\r\n\r\n";
    finish_answer();
    all_.keep_answers_within_limit();
  }

  bool is_behind() const override { return queued_.size() > kBehindBytes; }

  void on_disconnect(std::function<void()> action) override {
    if (state_ == State::closed) return asio::post(all_.io_, std::move(action));
    on_disconnect_ = std::move(action);
  }

 private:
  enum class State { receiving, answering, flushing, lingering, closed };

  void read() {
    // A client that sends requests far ahead of the answers has to wait.
    const bool is_full = state_ != State::receiving && input_.size() > kKeptBufferBytes;
    if (is_reading_ || is_full || state_ == State::closed) return;
    is_reading_ = true;
    socket_.async_wait(tcp::socket::wait_read,
                       [self = shared_from_this()](error_code error) { self->on_readable(error); });
  }

  void on_readable(error_code error) {
    is_reading_ = false;
    size_t count = 0;
    if (!error) count = socket_.read_some(asio::buffer(all_.read_buffer_), error);
    if (error && error != asio::error::would_block) return close();
    if (!was_refused_) input_.append(all_.read_buffer_.data(), count);
    parse();
    read();
  }

  void parse() {
    size_t used = 0;
    while (state_ == State::receiving && used < input_.size()) {
      if (!std::exchange(has_begun_, true)) expire_after(limits_.header_time);
      const bool had_header = parser_->is_header_done();
      error_code error;
      used += parser_->put(asio::buffer(input_) + used, error);
      if (error == beast::http::error::need_more) {
        // Beast bounds the header, but not the lines between chunks.
        if (input_.size() - used <= limits_.header_bytes) break;
        error = beast::http::error::header_limit;
      }
      // A length over the limit fails the header's last line, so all of it is there to screen.
      const bool has_header = parser_->is_header_done() || error == beast::http::error::body_limit;
      if (has_header && !had_header) {
        if (std::optional<Response> response = screen()) {
          if (error || !parser_->is_done()) return refuse(std::move(*response));
          begin_answer();
          reply(std::move(*response));
          break;
        }
      }
      if (error) return refuse_malformed(error);
      if (!share_->grow_to(parser_->get().body().size())) return refuse_for_lack_of_room();
      if (parser_->is_done()) {
        dispatch();
      } else if (has_header) {
        if (!had_header && beast::iequals(parser_->get()["Expect"], "100-continue")) {
          queued_ += "HTTP/1.1 100 Continue\r\n\r\n";
          flush();
        }
        await_body();
      }
    }
    input_.erase(0, used);
    if (input_.empty()) clear_and_trim(input_);
  }

  std::optional<Response> screen() {
    const auto& message = parser_->get();
    head_only_ = message.method() == beast::http::verb::head;
    Head head{.method = std::string(head_only_ ? "GET" : view(message.method_string())),
              .path = decoded_path(view(message.target()))};
    for (const auto& field : message) {
      head.headers.emplace_back(view(field.name_string()), view(field.value()));
    }
    Screening screening = handler_.screen(head);
    reply_headers_ = std::move(screening.headers);
    method_ = std::move(head.method);
    path_ = std::move(head.path);
    body_start_ = Clock::now();
    return std::move(screening.response);
  }

  void await_body() {
    const std::chrono::seconds earned(parser_->get().body().size() / limits_.body_bytes_per_second);
    const Clock::duration lag = Clock::now() - (body_start_ + earned);
    expire_after(limits_.idle_time - std::max(lag, Clock::duration::zero()));
  }

  // Gives the request's body.
  std::string begin_answer() {
    auto message = parser_->release();
    parser_.reset();
    state_ = State::answering;
    keep_alive_ = message.keep_alive();
    chunked_ = message.version() >= 11;
    return std::move(message.body());
  }

  void dispatch() {
    handler_.handle({.method = std::move(method_),
                     .path = std::move(path_),
                     .body = begin_answer(),
                     .share = std::move(*share_)},
                    shared_from_this());
  }

  void refuse_malformed(error_code error) {
    const auto too_large = [&](int status, std::string_view part, size_t limit) {
      refuse(status,
             fmt::format("The request's {} is over the limit of {}.", part, size_text(limit)));
    };
    if (error == beast::http::error::body_limit) {
      too_large(413, "body", limits_.body_bytes);
    } else if (error == beast::http::error::header_limit) {
      too_large(431, "header", limits_.header_bytes);
    } else {
      refuse(400, fmt::format("The request is not valid HTTP: {}.", error.message()));
    }
  }

  void refuse_for_lack_of_room() {
    const BodyBudget& budget = *all_.body_budget_;
    refuse(429, fmt::format("There is no room for this request's body: those under way take {} of "
                            "the {} that they may. Try again shortly.",
                            size_text(budget.taken), size_text(budget.limit)));
  }

  void refuse_as_too_slow() {
    const auto seconds = [](std::chrono::duration<double> time) { return time.count(); };
    if (!parser_->is_header_done()) {
      return refuse(408, fmt::format("The request's header took over {:g} s to arrive.",
                                     seconds(limits_.header_time)));
    }
    refuse(408, fmt::format("The request's body paused, or fell behind {} a second, for {:g} s.",
                            size_text(limits_.body_bytes_per_second), seconds(limits_.idle_time)));
  }

  void refuse(int status, std::string_view message) { refuse(handler_.refusal(status, message)); }

  void refuse(Response response) {
    state_ = State::answering;
    was_refused_ = true;
    keep_alive_ = false;
    clear_and_trim(input_);
    drop_request();
    send(std::move(response));
  }

  void report_disconnect() {
    if (on_disconnect_) asio::post(all_.io_, std::exchange(on_disconnect_, nullptr));
  }

  void count_answer() {
    const size_t bytes =
        state_ == State::closed ? 0 : held_back_bytes_ + sending_.size() + queued_.size();
    all_.answers_bytes_ += bytes - std::exchange(counted_bytes_, bytes);
  }

  // Frees what has come of a request that will never be whole.
  void drop_request() {
    const bool is_large = parser_ && parser_->get().body().size() > kLargeBodyBytes;
    parser_.reset();
    share_.reset();
    if (is_large) release_free_memory();
  }

  void send(Response response) {
    const bool has_body = response.status != 204;
    write_head(response, has_body ? fmt::format("Content-Type: {}\r\nContent-Length: {}\r\n",
                                                response.content_type, response.body.size())
                                  : "");
    // The body may be large, and most likely has room to spare for its head.
    if (!head_only_) queued_ = std::move(response.body.insert(0, queued_));
    finish_answer();
  }

  void write_head(const Response& response, std::string_view framing) {
    const auto status = static_cast<beast::http::status>(response.status);
    queued_ += fmt::format("HTTP/1.1 {} {}\r\nConnection: {}\r\n{}", response.status,
                           view(beast::http::obsolete_reason(status)),
                           keep_alive_ ? "keep-alive" : "close", framing);
    for (const Headers* headers : {&response.headers, &std::as_const(reply_headers_)}) {
      for (const auto& [name, value] : *headers) queued_ += fmt::format("{}: {}\r\n", name, value);
    }
    queued_ += "\r\n";
  }

  void write_chunk(std::string_view data) {
    if (data.empty()) return;  // An empty chunk would end the stream.
    if (chunked_) fmt::format_to(std::back_inserter(queued_), "{:x}\r\n", data.size());
    queued_ += data;
    if (chunked_) queued_ += "\r\n";
  }

  void finish_answer() {
    state_ = State::flushing;
    held_back_bytes_ = 0;
    on_disconnect_ = nullptr;
    flush();
  }

  void flush() {
    if (!is_writing_ && sent_bytes_ == sending_.size()) {
      clear_and_trim(sending_);
      sent_bytes_ = 0;
      sending_.swap(queued_);
    }
    count_answer();
    if (is_writing_) return;
    if (sending_.empty()) {
      if (state_ == State::flushing) on_answer_sent();
      return;
    }
    is_writing_ = true;
    write_start_ = Clock::now();
    // A client that reads a little at a time must not keep the server from exiting.
    const bool is_last_rest = all_.is_draining_ && state_ == State::flushing && sent_bytes_ > 0;
    if (!is_last_rest) expire_after(limits_.idle_time);
    socket_.async_write_some(asio::buffer(sending_) + sent_bytes_,
                             [self = shared_from_this()](error_code error, size_t bytes) {
                               if (error) return self->close();
                               self->is_writing_ = false;
                               self->sent_bytes_ += bytes;
                               if (self->state_ != State::closed) self->flush();
                             });
  }

  void on_answer_sent() {
    if (was_refused_ && !all_.is_draining_) {
      // Closing with input unread resets the connection, and the client may lose the refusal.
      state_ = State::lingering;
      error_code ignored;
      socket_.shutdown(tcp::socket::shutdown_send, ignored);
      expire_after(kLingerTime);
    } else if (keep_alive_) {
      await_request();
    } else {
      close();
    }
  }

  // Called for every write, so a later deadline leaves the timer alone until it fires.
  void expire_after(Clock::duration time) {
    deadline_ = Clock::now() + time;
    if (!timer_is_set_ || deadline_ < timer_.expiry()) set_timer();
  }

  void set_timer() {
    timer_is_set_ = true;
    timer_.expires_at(deadline_);
    timer_.async_wait([self = shared_from_this()](error_code error) {
      if (!error) self->on_timer();
    });
  }

  void on_timer() {
    timer_is_set_ = false;
    if (state_ == State::closed || (state_ == State::answering && !is_writing_)) return;
    if (Clock::now() < deadline_) return set_timer();
    if (state_ == State::receiving && has_begun_ && !is_writing_) return refuse_as_too_slow();
    close();
  }

  Connections& all_;
  const Limits& limits_;
  Handler& handler_;
  tcp::socket socket_;
  State state_ = State::receiving;
  std::function<void()> on_disconnect_;

  asio::steady_timer timer_;
  Clock::time_point deadline_;
  bool timer_is_set_ = false;

  std::string input_;  // Read but not yet parsed.
  std::optional<beast::http::request_parser<beast::http::string_body>> parser_;
  std::optional<BodyShare> share_;
  std::string method_;
  std::string path_;
  Headers reply_headers_;
  Clock::time_point body_start_;
  bool has_begun_ = false;  // Some of the request has come.
  bool is_reading_ = false;
  bool was_refused_ = false;
  bool keep_alive_ = false;
  bool chunked_ = false;
  bool head_only_ = false;

  std::string sending_;  // Must not change while is_writing_, so new output goes to queued_.
  size_t sent_bytes_ = 0;
  std::string queued_;
  bool is_writing_ = false;
  bool is_streaming_ = false;
  Clock::time_point write_start_;
  size_t held_back_bytes_ = 0;
  size_t counted_bytes_ = 0;  // This connection's part of all answers' bytes.
};

Connections::Connections(asio::io_context& io, const Limits& limits)
    : io_(io),
      limits_(limits),
      body_budget_(std::make_shared<BodyBudget>(BodyBudget{.limit = limits.all_bodies_bytes})),
      read_buffer_(64 * kKiB) {}

void Connections::add(tcp::socket socket, Handler& handler) {
  const auto connection = std::make_shared<Connection>(*this, std::move(socket), handler);
  open_.insert(connection);
  connection->await_request();
}

void Connections::drain() {
  is_draining_ = true;
  for (const auto& connection : std::vector(open_.begin(), open_.end())) {
    connection->close_when_answered();
  }
  if (open_.empty()) io_.stop();
}

void Connections::close_all() {
  for (const auto& connection : std::exchange(open_, {})) connection->close();
}

void Connections::forget(const std::shared_ptr<Connection>& connection) {
  open_.erase(connection);
  if (is_draining_ && open_.empty()) io_.stop();
}

// Clients that have stopped reading go first, and then the largest answers.
void Connections::keep_answers_within_limit() {
  while (answers_bytes_ > limits_.all_answers_bytes && !open_.empty()) {
    const Clock::time_point now = Clock::now();
    const std::shared_ptr<Connection> worst =
        *std::ranges::max_element(open_, {}, [now](const auto& connection) {
          return std::pair(connection->is_stalled(now), connection->answer_bytes());
        });
    worst->give_up_answer();
  }
}

}  // namespace plait::server::http
