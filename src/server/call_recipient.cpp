#include "server/call_recipient.h"

namespace plait::server {

void CallRecipient::begin_stream() {
  if (std::exchange(is_streaming_, true)) return;
  call_->exchange().begin_stream("text/event-stream; charset=utf-8");
}

void CallRecipient::write(std::string_view events) {
  begin_stream();
  call_->exchange().write(events);
}

void CallRecipient::finish(openai::TaskResult result) {
  result.memory.shrink_to(0);  // The connection charges for the text from here on.
  const int status = result.status();
  if (status == 200 && is_streamed_) begin_stream();
  if (is_streaming_) {
    call_->exchange().end_stream(result.text);
    call_->log(std::to_string(status), result.note);
  } else if (status == 200) {
    call_->reply({.body = std::move(result.text)}, result.note);
  } else {
    call_->reply(error_response(status, result.error, result.error_field), result.note);
  }
}

}  // namespace plait::server
