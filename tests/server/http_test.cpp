// Tests the transport, with small limits, over real sockets. The routes are tested in tests/e2e.
#include "server/http.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <future>
#include <list>
#include <thread>

#include "server/test_socket.h"
#include "support/errors.h"

namespace plait::server::http {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

class Client {
 public:
  explicit Client(int port) : socket_(port) {}

  void send(std::string_view text) const { EXPECT_EQ(socket_.send(text), std::ssize(text)); }

  // Reads up to and including `end`, or else until the server closes.
  std::string read(std::string_view end = {}) const {
    std::string text;
    for (char byte = 0; end.empty() || !text.ends_with(end); text += byte) {
      const int count = socket_.receive({&byte, 1});
      EXPECT_GE(count, 0) << "after: " << text;
      if (count <= 0) break;
    }
    return text;
  }

  void half_close() const { socket_.half_close(); }

  // Takes up to that much of what has come, and says how much that was.
  size_t skip(size_t bytes) const {
    std::vector<char> ignored(bytes);
    return std::max(socket_.receive(ignored), 0);
  }

 private:
  test::Socket socket_;
};

// Echoes requests, but streams for /stream and leaves /hold to the test.
class Http : public testing::Test, Handler {
 protected:
  void start(const Limits& limits = {}) {
    server_ = std::make_unique<Server>("127.0.0.1", 0, ledger_, limits);
    port_ = std::stoi(server_->url().substr(server_->url().rfind(':') + 1));
    serving_ = std::async(std::launch::async, [this] { server_->run(*this); });
  }

  void TearDown() override {
    server_->stop();
    serving_.get();
    held_.reset();
  }

  void on_serving_thread(const std::function<void()>& action) {
    std::promise<void> done;
    server_->post([&] {
      action();
      done.set_value();
    });
    done.get_future().wait();
  }

  void hold(const Client& client) {
    on_serving_thread([&] { is_held_ = {}; });
    const std::future<void> is_held = is_held_.get_future();
    client.send("GET /hold HTTP/1.1\r\n\r\n");
    is_held.wait();
  }

  std::string echo_of(size_t bytes) const {
    const Client client(port_);
    client.send("POST / HTTP/1.1\r\nConnection: close\r\nContent-Length: " + std::to_string(bytes) +
                "\r\n\r\n" + std::string(bytes, 'x'));
    return client.read();
  }

  bool disconnects_within(std::chrono::seconds time) {
    return disconnected_.wait_for(time) == std::future_status::ready;
  }

  Screening screen(const RequestHeader& header) override {
    Screening screening;
    if (const auto tag = header.field("x-tag"); !tag.empty())
      screening.headers = {{"Tag", std::string(tag)}};
    if (header.path == "/denied") screening.response = Response{.status = 401, .body = "<no>"};
    if (header.path == "/own") {
      screening.refusal = [](int status, std::string_view) { return Response{status, "<own>"}; };
    }
    return screening;
  }

  void handle(Request request, std::shared_ptr<Exchange> exchange) override {
    if (request.header.path == "/hold") {
      held_ = exchange;
      held_->on_disconnect([this] {
        if (disconnects_++ == 0) disconnect_.set_value();
      });
      is_held_.set_value();
    } else if (request.header.path == "/silent") {
      held_ = exchange;
      held_->begin_stream("text/event-stream");
      held_->on_silence(
          [this] { ++silences_ < 3 ? held_->write("ping") : held_->end_stream("end"); });
    } else if (request.header.path == "/host") {
      exchange->reply(
          {.body = fmt::format("<{} {}>", request.header.field("Host"), request.header.query)});
    } else if (request.header.path == "/stream") {
      exchange->begin_stream("text/event-stream");
      for (const char* events : {"the first one", ""}) exchange->write(events);
      exchange->end_stream("last");
    } else {
      exchange->reply({.body = "<" + request.header.method + " " + request.header.path + " " +
                               request.body + ">"});
    }
  }

  Response refusal(int status, std::string_view message) override {
    return {.status = status, .body = std::string(message)};
  }

  std::shared_ptr<MemoryLedger> ledger_ = std::make_shared<MemoryLedger>(size_t{1} << 30);
  std::unique_ptr<Server> server_;
  int port_ = 0;
  std::future<void> serving_;
  std::shared_ptr<Exchange> held_;
  std::promise<void> is_held_;
  int silences_ = 0;
  int disconnects_ = 0;
  std::promise<void> disconnect_;
  std::future<void> disconnected_ = disconnect_.get_future();
};

TEST_F(Http, TellsOfEachSilenceUntilTheStreamEnds) {
  start({.silence_time = std::chrono::milliseconds(1)});
  const Client client(port_);
  client.send("GET /silent HTTP/1.1\r\nConnection: close\r\n\r\n");
  EXPECT_THAT(client.read(), EndsWith("4\r\nping\r\n4\r\nping\r\n3\r\nend\r\n0\r\n\r\n"));
}

TEST_F(Http, RefusesARequestInTheWordsThatItsScreeningChose) {
  start({.body_bytes = 1});
  const Client client(port_);
  client.send("POST /own HTTP/1.1\r\nContent-Length: 2\r\n\r\n");
  EXPECT_THAT(client.read(), AllOf(StartsWith("HTTP/1.1 413"), EndsWith("<own>")));
}

TEST_F(Http, AnswersPipelinedRequestsInOrderHoweverTheyAreCut) {
  start();
  const std::string_view requests =
      "POST /a%2Fb%2?q=1 HTTP/1.1\r\nContent-Length: 3\r\n\r\none"
      "GET /stream HTTP/1.1\r\n\r\n"
      "POST /c HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nt\r\n2\r\nwo\r\n0\r\n\r\n"
      "HEAD /d HTTP/1.1\r\nConnection: close\r\n\r\n";
  for (const size_t length : {size_t{1}, size_t{7}, requests.size()}) {
    const Client client(port_);
    for (size_t at = 0; at < requests.size(); at += length) {
      client.send(requests.substr(at, length));
      on_serving_thread([] {});
    }
    EXPECT_THAT(client.read(">"), EndsWith("Content-Length: 17\r\n\r\n<POST /a/b%2 one>"));
    EXPECT_THAT(client.read("0\r\n\r\n"),
                EndsWith("\r\n\r\nd\r\nthe first one\r\n4\r\nlast\r\n0\r\n\r\n"));
    EXPECT_THAT(client.read(">"), EndsWith("<POST /c two>"));
    EXPECT_THAT(client.read(),
                AllOf(HasSubstr("Connection: close"), EndsWith("Content-Length: 9\r\n\r\n")));
  }
}

TEST_F(Http, EndsAStreamToAnHttp10ClientByClosing) {
  start();
  const Client client(port_);
  client.send("GET /stream HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
  EXPECT_THAT(client.read(), EndsWith("\r\n\r\nthe first onelast"));
}

TEST_F(Http, AsksForTheBodyOnlyIfItIsWithinTheLimit) {
  start({.body_bytes = 4});
  const Client client(port_);
  client.send("POST / HTTP/1.1\r\nExpect: 100-Continue\r\nContent-Length: 4\r\n\r\n");
  EXPECT_EQ(client.read("\r\n\r\n"), "HTTP/1.1 100 Continue\r\n\r\n");
  client.send("four");
  EXPECT_THAT(client.read(">"), EndsWith("<POST / four>"));
  client.send("POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\n");
  EXPECT_THAT(client.read(), StartsWith("HTTP/1.1 413"));
}

TEST_F(Http, RefusesWhatIsOverALimitOrIsNotHttp) {
  start({.header_bytes = 100, .body_bytes = 4});
  const std::string chunked = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
  for (const auto& [request, status] : std::map<std::string, std::string>{
           {"GET / HTTP/1.1\r\nA: " + std::string(200, 'a') + "\r\n\r\n", "431"},
           {chunked + "3\r\nabc\r\n3\r\ndef\r\n0\r\n\r\n", "413"},
           {chunked + "1;" + std::string(200, 'a'), "431"},
           {"POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n", "400"},
           {"GET / HTTP/1.1\r\nHost: localhost\r\nhost: other\r\n\r\n", "400"},
           {"GET / HTTP/1.1\n\n", "400"},
           {"\x16\x03\x01 hello", "400"}}) {
    const Client client(port_);
    client.send(request);
    EXPECT_THAT(client.read(), StartsWith("HTTP/1.1 " + status)) << request;
  }
}

TEST_F(Http, TakesATargetInAbsoluteFormAndItsHost) {
  start();
  const Client client(port_);
  client.send("GET HTTP://a.test:80/host?q=%20 HTTP/1.1\r\nHost: localhost\r\n\r\n\r\n");
  EXPECT_THAT(client.read(">"), EndsWith("<a.test:80 q=%20>"));
  client.send("GET http://a.test HTTP/1.1\r\n\r\n");
  EXPECT_THAT(client.read(">"), EndsWith("<GET / >"));
}

TEST_F(Http, ChargesABodyBeforeItArrives) {
  ledger_->set_capacity(16 << 20);  // Connections may take a quarter.
  start({.quiet_time = 1h});
  const auto status_for = [](const Client& client, size_t bytes) {
    client.send(fmt::format("POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n",
                            bytes));
    return client.read("\r\n").substr(9, 3);
  };
  EXPECT_EQ(status_for(Client(port_), 4 << 20), "413");
  {
    const Client uploading(port_);
    EXPECT_EQ(status_for(uploading, 3 << 20), "100");
    EXPECT_EQ(status_for(Client(port_), 1 << 20), "429");
    EXPECT_THAT(echo_of(10'000), StartsWith("HTTP/1.1 200"));
  }
  while (ledger_->used() > 0) std::this_thread::yield();
  EXPECT_EQ(status_for(Client(port_), 3 << 20), "100");
}

TEST_F(Http, ChargesAChunkedBodyAsItArrives) {
  ledger_->set_capacity(1 << 20);
  start();
  const Client client(port_);
  client.send("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nfffff\r\n" +
              std::string(300'000, 'x'));
  EXPECT_THAT(client.read(), AllOf(StartsWith("HTTP/1.1 413"), HasSubstr("--memory-limit")));
}

TEST_F(Http, EvictsTheSlowestUnfinishedRequestsForANewOneButNoneThatIsBeingAnswered) {
  constexpr size_t kCapacity = 1 << 20;
  ledger_->set_capacity(kCapacity);
  start();
  const Client waiting(port_);
  hold(waiting);
  for (const std::string& opening :
       {std::string(), "GET / HTTP/1.1\r\nA: " + std::string(20'000, 'a'),
        std::string("POST / HTTP/1.1\r\nContent-Length: 50000\r\n\r\n")}) {
    std::list<Client> crowd;
    for (int count = 0; count < 150; ++count) crowd.emplace_back(port_).send(opening);
    EXPECT_THAT(echo_of(100), StartsWith("HTTP/1.1 200"));
    EXPECT_LE(ledger_->used(), kCapacity / 2);
    const std::string farewell = crowd.front().read("\r\n");
    EXPECT_TRUE(farewell.empty() || farewell.starts_with("HTTP/1.1 429")) << farewell;
  }
  on_serving_thread([&] { EXPECT_TRUE(held_->reply({.body = "<late>"})); });
  EXPECT_THAT(waiting.read(">"), EndsWith("<late>"));
}

TEST_F(Http, TimesOutSilentClientsButNotThoseThatWaitForAnAnswer) {
  start({.idle_time = 300ms});
  const Client waiting(port_);
  hold(waiting);
  const Client silent(port_);
  const Client stalled(port_);
  stalled.send("POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf");
  EXPECT_EQ(silent.read(), "");
  EXPECT_THAT(stalled.read(), StartsWith("HTTP/1.1 408"));
  on_serving_thread([&] { held_->reply({.body = "late"}); });
  EXPECT_THAT(waiting.read(), EndsWith("late"));
}

TEST_F(Http, ATrickleKeepsNeitherAHeaderNorABodyAlive) {
  start({.header_time = 200ms, .idle_time = 300ms});
  for (const auto& [opening, part] : std::map<std::string, std::string>{
           {"GET / HTTP/1.1\r\nA: ", "header"},
           {"POST / HTTP/1.1\r\nContent-Length: 99999\r\n\r\n", "body"}}) {
    const Client client(port_);
    client.send(opening);
    auto reply = std::async(std::launch::async, [&] { return client.read(); });
    while (reply.wait_for(20ms) == std::future_status::timeout) client.send("a");
    EXPECT_THAT(reply.get(), AllOf(StartsWith("HTTP/1.1 408"), HasSubstr(part)));
  }
}

TEST_F(Http, AnswersFromTheHeaderAloneWithoutWaitingForTheBody) {
  start();
  const Client client(port_);
  client.send("GET /denied HTTP/1.1\r\n\r\nGET /next HTTP/1.1\r\n\r\n");
  EXPECT_THAT(client.read(">"), StartsWith("HTTP/1.1 401"));
  EXPECT_THAT(client.read(">"), EndsWith("<GET /next >"));
  client.send("POST /denied HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n");
  EXPECT_THAT(client.read(), AllOf(StartsWith("HTTP/1.1 401"), EndsWith("<no>")));
}

TEST_F(Http, AddsScreenedHeadersToEveryKindOfReplyAndToNoOther) {
  start({.body_bytes = 4});
  const Client client(port_);
  client.send("GET /stream HTTP/1.1\r\nX-Tag: a\r\n\r\nGET / HTTP/1.1\r\n\r\n");
  EXPECT_THAT(client.read("last\r\n0\r\n\r\n"), HasSubstr("Tag: a\r\n"));
  EXPECT_THAT(client.read(">"), testing::Not(HasSubstr("Tag")));
  client.send("POST / HTTP/1.1\r\nContent-Length: 5\r\nX-Tag: b\r\n\r\n");
  EXPECT_THAT(client.read(), AllOf(StartsWith("HTTP/1.1 413"), HasSubstr("Tag: b\r\n")));
}

TEST_F(Http, ReportsAClientThatLeavesBeforeItsAnswer) {
  start();
  hold(Client(port_));
  EXPECT_TRUE(disconnects_within(30s));
  on_serving_thread([&] { held_->reply({.body = "to nobody"}); });
}

TEST_F(Http, ReportsAClientThatLeavesAStreamWithNothingToWrite) {
  start();
  {
    const Client client(port_);
    hold(client);
    on_serving_thread([&] { held_->begin_stream("text/event-stream"); });
    client.read("\r\n\r\n");
  }
  EXPECT_TRUE(disconnects_within(30s));
}

TEST_F(Http, AnswersEveryRequestOfAClientThatHalfCloses) {
  start();
  const Client client(port_);
  hold(client);
  client.send("GET /next HTTP/1.1\r\n\r\n");
  client.half_close();
  std::string text = client.read("HT");  // The server has seen the end of the input.
  on_serving_thread([&] { held_->reply({.body = "<late>"}); });
  text += client.read();
  EXPECT_THAT(text, AllOf(StartsWith("HTTP/1.1 200 OK\r\n"), HasSubstr("<late>HTTP/1.1 200 OK\r\n"),
                          EndsWith("<GET /next >")));
  EXPECT_FALSE(disconnects_within(0s));
}

TEST_F(Http, StreamsToAClientThatHalfCloses) {
  start();
  const Client client(port_);
  hold(client);
  on_serving_thread([&] { held_->begin_stream("text/event-stream"); });
  client.half_close();
  client.read("\r\n\r\n0");
  on_serving_thread([&] { held_->end_stream("last"); });
  EXPECT_THAT(client.read(), testing::MatchesRegex("0*4\r\nlast\r\n0\r\n\r\n"));
}

TEST_F(Http, ReportsAClientThatLeavesAfterHalfClosing) {
  start();
  {
    const Client client(port_);
    hold(client);
    client.half_close();
    client.read("H");
  }
  EXPECT_TRUE(disconnects_within(30s));
}

TEST_F(Http, ServesOthersWhileAClientNeverReadsAndThenDropsIt) {
  start({.idle_time = 500ms});
  const Client deaf(port_);
  hold(deaf);
  on_serving_thread([&] {
    held_->begin_stream("text/event-stream");
    EXPECT_FALSE(held_->is_behind());
    held_->write(std::string(32 << 20, 'x'));
    EXPECT_TRUE(held_->is_behind());
  });
  const Client other(port_);
  other.send("GET / HTTP/1.1\r\n\r\n");
  EXPECT_THAT(other.read(">"), EndsWith("<GET / >"));
  EXPECT_TRUE(disconnects_within(30s));
}

TEST_F(Http, RefusesAReplyThatAloneIsOverTheLimit) {
  ledger_->set_capacity(1 << 20);
  start();
  const Client client(port_);
  hold(client);
  on_serving_thread([&] { EXPECT_FALSE(held_->reply({.body = std::string(1 << 20, 'x')})); });
  EXPECT_THAT(client.read("--memory-limit"), StartsWith("HTTP/1.1 400"));
}

TEST_F(Http, DropsAClientThatDoesNotReadBeforeItRefusesALargerReply) {
  ledger_->set_capacity(128 << 20);  // Replies may take half.
  start({.stall_time = 0ms});
  const Client deaf(port_);
  hold(deaf);
  on_serving_thread([&] {
    held_->begin_stream("text/event-stream");
    held_->write(std::string(24 << 20, 'x'));
  });

  const Client patient(port_);
  hold(patient);
  on_serving_thread([&] { EXPECT_TRUE(held_->reply({.body = std::string(48 << 20, 'x')})); });
  EXPECT_EQ(patient.read("\r\n"), "HTTP/1.1 200 OK\r\n");
  EXPECT_TRUE(disconnects_within(30s));
}

TEST_F(Http, DrainingClosesIdleConnectionsAndFinishesBusyOnes) {
  start();
  const Client idle(port_);
  const Client busy(port_);
  hold(busy);
  on_serving_thread([&] { server_->drain(); });
  EXPECT_EQ(idle.read(), "");
  on_serving_thread([&] { held_->reply({.body = "done"}); });
  EXPECT_THAT(busy.read(), AllOf(HasSubstr("Connection: close"), EndsWith("done")));
  EXPECT_EQ(serving_.wait_for(30s), std::future_status::ready);
}

TEST_F(Http, DrainingDoesNotWaitForAClientThatReadsALittleAtATime) {
  constexpr size_t kAnswerBytes = 64 << 20;
  start({.idle_time = 500ms});
  const Client slow(port_);
  hold(slow);
  on_serving_thread([&] {
    server_->drain();
    held_->reply({.body = std::string(kAnswerBytes, 'x')});
  });
  size_t bytes = 0;
  while (serving_.wait_for(50ms) != std::future_status::ready) bytes += slow.skip(1 << 20);
  EXPECT_LT(bytes, kAnswerBytes / 2);
}

TEST_F(Http, NamesABusyPort) {
  start();
  EXPECT_THAT(test::error_of([&] { const Server second("127.0.0.1", port_, ledger_); }),
              AllOf(HasSubstr(std::to_string(port_)), HasSubstr("--port")));
}

TEST_F(Http, LargeBodiesMayTakeTurnsAndOneThatStallsLosesItsOwn) {
  ledger_->set_capacity(size_t{8} << 20);
  start({.quiet_time = 20ms, .stall_time = 300ms});
  on_serving_thread([&] { server_->let_large_bodies_wait(); });
  const Client stalled(port_);
  stalled.send("POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1000000\r\n\r\n");
  stalled.read("\r\n\r\n");
  std::vector<std::future<std::string>> replies(6);
  for (auto& reply : replies) {
    reply = std::async(std::launch::async, [&] {
      const Client client(port_);
      client.send("POST /host HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n" +
                  std::string(1'000'000, 'x'));
      return client.read(">");
    });
  }
  EXPECT_THAT(echo_of(10), StartsWith("HTTP/1.1 200"));
  for (auto& reply : replies) EXPECT_THAT(reply.get(), StartsWith("HTTP/1.1 200"));
  EXPECT_THAT(stalled.read("\r\n"), StartsWith("HTTP/1.1 429"));
}

}  // namespace
}  // namespace plait::server::http
