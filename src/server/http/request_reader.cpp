#include "server/http/request_reader.h"

#include <algorithm>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <cstdint>
#include <optional>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "base/percent_encoding.h"
#include "base/units.h"

namespace plait::server::http {
namespace {

namespace beast = boost::beast;

constexpr std::string_view kEndOfHeader = "\r\n\r\n";
constexpr size_t kFirstBytes = 256;

std::string_view view(beast::string_view text) { return {text.data(), text.size()}; }

// Takes "http://host:port" off a target in absolute form, and gives its "host:port".
std::optional<std::string_view> take_authority(std::string_view& target) {
  for (const std::string_view scheme : {"http://", "https://"}) {
    if (!starts_ignoring_case(target, scheme)) continue;
    target.remove_prefix(scheme.size());
    const std::string_view authority = target.substr(0, target.find_first_of("/?"));
    target.remove_prefix(authority.size());
    return authority;
  }
  return std::nullopt;
}

}  // namespace

struct RequestReader::Parser : beast::http::request_parser<beast::http::string_body> {
  // The reader applies the limits itself, so that a body that is too large can still be screened.
  Parser() {
    header_limit(UINT32_MAX);
    body_limit(UINT64_MAX);
  }
};

RequestReader::RequestReader(const Limits& limits) : limits_(limits) {}

RequestReader::~RequestReader() = default;

RequestReader::Event RequestReader::advance() { return parser_ ? read_body() : read_header(); }

// Parsed fields can take twenty times their text, so a header is kept as text until it is whole.
RequestReader::Event RequestReader::read_header() {
  consume(std::min(input_.find_first_not_of("\r\n"), input_.size()));
  const size_t end = input_.find(kEndOfHeader, searched_bytes_);
  const size_t bytes = end == input_.npos ? input_.size() : end + kEndOfHeader.size();
  if (bytes > limits_.header_bytes) return fail_as_too_large(431, "header", limits_.header_bytes);
  if (end == input_.npos) {
    const bool is_start = searched_bytes_ < kFirstBytes && !input_.empty();
    searched_bytes_ = bytes - std::min(bytes, kEndOfHeader.size() - 1);
    return is_start ? check_first_bytes() : Event::need_more;
  }

  parser_ = std::make_unique<Parser>();
  boost::system::error_code error;
  parser_->put(boost::asio::buffer(input_.data(), bytes), error);
  if (error) return fail_as_malformed(error.message());
  searched_bytes_ = 0;
  consume(bytes);
  return copy_header();
}

// A client that speaks something else, such as TLS, would never end the header.
RequestReader::Event RequestReader::check_first_bytes() {
  boost::system::error_code error;
  Parser().put(boost::asio::buffer(input_, kFirstBytes), error);
  if (!error || error == beast::http::error::need_more) return Event::need_more;
  return fail_as_malformed(error.message());
}

RequestReader::Event RequestReader::copy_header() {
  auto& message = parser_->get();
  if (message.count("Host") > 1) return fail_as_malformed("it has more than one Host");
  framing_ = {.keep_alive = parser_->keep_alive(),
              .takes_chunks = message.version() >= 11,
              .is_head_method = message.method() == beast::http::verb::head,
              .has_body = !parser_->is_done(),
              .expects_continue = beast::iequals(message["Expect"], "100-continue")};

  std::string_view target = view(message.target());
  const std::optional<std::string_view> authority = take_authority(target);
  const std::string_view path = target.substr(0, target.find('?'));
  header_ = {.method = std::string(framing_.is_head_method ? "GET" : view(message.method_string())),
             .path = path.empty() ? "/" : percent_decode(path),
             .query = std::string(target.substr(std::min(path.size() + 1, target.size())))};
  if (authority) {
    message.erase("Host");
    header_.fields.emplace_back("Host", *authority);
  }
  for (const auto& field : message) {
    header_.fields.emplace_back(view(field.name_string()), view(field.value()));
  }
  header_memory_bytes_ = sizeof(Parser) + header_.memory_bytes();
  message.base() = {};
  return Event::header;
}

RequestReader::Event RequestReader::read_body() {
  const auto is_too_large = [this] {
    return parser_->content_length().value_or(body_bytes()) > limits_.body_bytes;
  };
  size_t used = 0;
  boost::system::error_code error;
  while (!error && !is_too_large() && !parser_->is_done() && used < input_.size()) {
    // Beast bounds neither the lines between chunks nor the trailer, so it sees only so much.
    used += parser_->put(boost::asio::buffer(boost::asio::buffer(input_) + used,
                                             limits_.header_bytes - kEndOfHeader.size()),
                         error);
  }
  consume(used);
  if (is_too_large()) return fail_as_too_large(413, "body", limits_.body_bytes);
  if (error && error != beast::http::error::need_more) return fail_as_malformed(error.message());
  if (parser_->is_done()) return Event::request;
  if (input_.size() < limits_.header_bytes - kEndOfHeader.size()) return Event::need_more;
  return fail_as_too_large(431, "header", limits_.header_bytes);
}

Request RequestReader::take_request() {
  Request request{std::exchange(header_, {}), std::move(parser_->get().body())};
  parser_.reset();
  return request;
}

void RequestReader::discard() {
  consume(input_.size());
  searched_bytes_ = 0;
  parser_.reset();
  std::exchange(header_, {});  // Assigning would keep the strings' memory.
}

size_t RequestReader::body_bytes() const { return parser_ ? parser_->get().body().size() : 0; }

size_t RequestReader::stated_body_bytes() const {
  const std::uint64_t bytes = parser_ ? parser_->content_length().value_or(0) : 0;
  return bytes <= limits_.body_bytes ? static_cast<size_t>(bytes) : 0;
}

size_t RequestReader::memory_bytes() const {
  if (!parser_) return input_.capacity();
  // A chunked body is in memory twice whenever it has to move to a larger block.
  const std::uint64_t body = parser_->content_length().value_or(2 * body_bytes());
  return input_.capacity() + header_memory_bytes_ +
         std::min<std::uint64_t>(body, 2 * limits_.body_bytes);
}

void RequestReader::consume(size_t bytes) {
  if (bytes == 0) return;
  input_.erase(0, bytes);
  if (input_.size() < input_.capacity() / 4) input_.shrink_to_fit();
}

RequestReader::Event RequestReader::fail_with(int status, std::string message) {
  failure_ = {status, std::move(message)};
  return Event::failure;
}

RequestReader::Event RequestReader::fail_as_too_large(int status, std::string_view part,
                                                      size_t limit) {
  return fail_with(status, fmt::format("The request's {} is over the limit of {}.", part,
                                       format_bytes(static_cast<std::int64_t>(limit))));
}

RequestReader::Event RequestReader::fail_as_malformed(std::string_view reason) {
  return fail_with(400, fmt::format("The request is not valid HTTP: {}.", reason));
}

}  // namespace plait::server::http
