#include "server/http/response_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/beast/http/status.hpp>
#include <utility>

#include "base/units.h"

namespace plait::server::http {
namespace {

constexpr size_t kBlockBytes = 64 * kKiB;
constexpr std::string_view kStatusLineStart = "HTTP/1.1 ";

}  // namespace

void ResponseWriter::reset(const Framing& framing, Headers extra_headers) {
  framing_ = framing;
  extra_headers_ = std::move(extra_headers);
  is_streaming_ = false;
  probes_ = 0;
}

bool ResponseWriter::add_continue_if_expected() {
  if (!std::exchange(framing_.expects_continue, false)) return false;
  add("HTTP/1.1 100 Continue\r\n\r\n");
  return true;
}

void ResponseWriter::add_response(Response response) {
  const bool has_body = response.status != 204;
  add_header(response, has_body ? fmt::format("Content-Type: {}\r\nContent-Length: {}\r\n",
                                              response.content_type, response.body.size())
                                : "");
  if (framing_.is_head_method) return;
  if (response.body.size() < kBlockBytes) return add(response.body);
  block_bytes_ += blocks_.emplace_back(std::move(response.body)).size();
}

void ResponseWriter::begin_stream(std::string_view content_type) {
  is_streaming_ = true;
  if (!framing_.takes_chunks) close_after_reply();  // That is the only way to end the stream.
  // The last two keep proxies from gathering the events.
  add_header({.headers = {{"Content-Type", std::string(content_type)},
                          {"Cache-Control", "no-cache"},
                          {"X-Accel-Buffering", "no"}}},
             framing_.takes_chunks ? "Transfer-Encoding: chunked\r\n" : "");
}

void ResponseWriter::add_chunk(std::string_view data) {
  if (data.empty()) return;  // An empty chunk would end the stream.
  if (framing_.takes_chunks) add(fmt::format("{:x}\r\n", data.size()));
  add(data);
  if (framing_.takes_chunks) add("\r\n");
}

void ResponseWriter::end_stream() {
  if (framing_.takes_chunks) add("0\r\n\r\n");
}

// Before the header, a probe is the next byte that every status line starts with. In a stream, it
// is a leading zero of the next chunk's size, or without chunks a blank line between events.
int ResponseWriter::add_probe() {
  if (probes_ == std::ssize(kStatusLineStart)) return 0;
  if (is_streaming_) {
    add(framing_.takes_chunks ? "0" : "\n");
  } else {
    add(kStatusLineStart.substr(probes_, 1));
  }
  return ++probes_;
}

std::string_view ResponseWriter::next_bytes() const {
  return std::string_view(blocks_.front()).substr(sent_bytes_);
}

void ResponseWriter::mark_sent(size_t bytes) {
  sent_bytes_ += bytes;
  if (sent_bytes_ < blocks_.front().size()) return;
  block_bytes_ -= std::exchange(sent_bytes_, 0);
  blocks_.pop_front();
}

size_t ResponseWriter::memory_bytes() const {
  size_t bytes = block_bytes_ + std::min(block_bytes_, kBlockBytes);  // The last has spare room.
  for (const auto& [name, value] : extra_headers_) bytes += name.size() + value.size();
  return bytes;
}

void ResponseWriter::add_header(const Response& response, std::string_view framing_fields) {
  namespace beast_http = boost::beast::http;
  const auto reason = obsolete_reason(static_cast<beast_http::status>(response.status));
  std::string text =
      fmt::format("{}{} {}\r\nConnection: {}\r\n{}", kStatusLineStart.substr(probes_),
                  response.status, std::string_view(reason.data(), reason.size()),
                  framing_.keep_alive ? "keep-alive" : "close", framing_fields);
  const Headers extra = std::exchange(extra_headers_, {});
  for (const Headers* headers : {&response.headers, &extra}) {
    for (const auto& [name, value] : *headers) text += fmt::format("{}: {}\r\n", name, value);
  }
  add(text += "\r\n");
}

void ResponseWriter::add(std::string_view bytes) {
  block_bytes_ += bytes.size();
  if (!blocks_.empty() && blocks_.back().size() + bytes.size() <= kBlockBytes) {
    blocks_.back() += bytes;
    return;
  }
  if (!blocks_.empty() && blocks_.back().size() <= kBlockBytes) blocks_.back().shrink_to_fit();
  blocks_.emplace_back(bytes);
}

}  // namespace plait::server::http
