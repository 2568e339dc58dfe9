// Turns the bytes of one connection into requests, with Beast's parser. It does no I/O.
#pragma once
#include <memory>
#include <string>
#include <string_view>

#include "server/http.h"

namespace plait::server::http {

// What a request's header says about how to receive it and how to reply.
struct Framing {
  bool keep_alive = false;
  bool takes_chunks = false;  // HTTP/1.0 has no chunked encoding.
  bool is_head_method = false;
  bool has_body = false;
  bool expects_continue = false;
};

class RequestReader {
 public:
  // Each request gives `header` and then `request`. Nothing may follow `failure`.
  enum class Event { need_more, header, request, failure };
  struct Failure {
    int status = 0;
    std::string message;
  };

  explicit RequestReader(const Limits& limits);  // The limits must outlive the reader.
  ~RequestReader();

  void append(std::string_view bytes) { input_ += bytes; }
  Event advance();

  // These two are valid from the `header` event until the request is taken.
  const RequestHeader& header() const { return header_; }
  const Framing& framing() const { return framing_; }
  const Failure& failure() const { return failure_; }

  Request take_request();  // The bytes that follow it stay, for the next one.
  void discard();          // Frees all that has come.

  bool has_header() const { return parser_ != nullptr; }
  size_t unparsed_bytes() const { return input_.size(); }
  size_t body_bytes() const;
  size_t stated_body_bytes() const;  // It is 0 if the length is unknown or over the limit.
  // Counts a body of known length whole, before any of it is kept.
  size_t memory_bytes() const;

 private:
  struct Parser;

  Event read_header();
  Event check_first_bytes();
  Event copy_header();
  Event read_body();
  void consume(size_t bytes);
  Event fail_with(int status, std::string message);
  Event fail_as_too_large(int status, std::string_view part, size_t limit);
  Event fail_as_malformed(std::string_view reason);

  const Limits& limits_;
  std::string input_;
  size_t searched_bytes_ = 0;  // This much of the input does not hold the header's end.
  std::unique_ptr<Parser> parser_;
  RequestHeader header_;
  size_t header_memory_bytes_ = 0;
  Framing framing_;
  Failure failure_;
};

}  // namespace plait::server::http
