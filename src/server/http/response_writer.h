// Turns replies into the bytes of HTTP/1.1, and keeps those until they are sent. It does no I/O.
// Replies are of few enough kinds to write directly, which lets one system call carry all the
// events of a step.
#pragma once
#include <list>
#include <string>
#include <string_view>

#include "server/http.h"
#include "server/http/request_reader.h"

namespace plait::server::http {

class ResponseWriter {
 public:
  // Sets up for the next reply, which will have the extra headers whatever it is.
  void reset(const Framing& framing = {}, Headers extra_headers = {});
  void close_after_reply() { framing_.keep_alive = false; }
  bool keeps_alive() const { return framing_.keep_alive; }
  bool is_streaming() const { return is_streaming_; }

  bool add_continue_if_expected();  // It is added at most once.
  void add_response(Response response);
  void begin_stream(std::string_view content_type);
  void add_chunk(std::string_view data);
  void end_stream();

  // Adds one byte that leaves the reply's meaning as it is, whatever the reply turns out to be.
  // Gives the number of such probes so far, or 0 if no more can be added.
  int add_probe();

  std::string_view next_bytes() const;  // There must be some unsent.
  void mark_sent(size_t bytes);
  size_t unsent_bytes() const { return block_bytes_ - sent_bytes_; }
  size_t memory_bytes() const;

 private:
  void add_header(const Response& response, std::string_view framing_fields);
  void add(std::string_view bytes);

  Framing framing_;
  Headers extra_headers_;
  bool is_streaming_ = false;
  int probes_ = 0;

  std::list<std::string> blocks_;  // Each is freed once it is sent, and none is ever copied.
  size_t block_bytes_ = 0;
  size_t sent_bytes_ = 0;  // This much of the first block has been sent.
};

}  // namespace plait::server::http
