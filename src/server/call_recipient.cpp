#include "server/call_recipient.h"

namespace plait::server {
namespace {

std::string frame(const api::StreamEvents& events, api::StreamFormat format) {
  std::string text;
  for (const api::StreamEvent& event : events) {
    if (format == api::StreamFormat::ndjson) {
      text.append(event.data) += '\n';
      continue;
    }
    if (!event.name.empty()) text.append("event: ").append(event.name) += '\n';
    text.append("data: ").append(event.data) += "\n\n";
  }
  return text;
}

}  // namespace

void CallRecipient::begin_stream() {
  if (std::exchange(is_streaming_, true)) return;
  call_->exchange().begin_stream(format_ == api::StreamFormat::ndjson
                                     ? "application/x-ndjson"
                                     : "text/event-stream; charset=utf-8");
}

void CallRecipient::write(api::StreamEvents events) {
  begin_stream();
  call_->exchange().write(frame(events, format_));
}

void CallRecipient::finish(api::TaskResult result) {
  result.memory.shrink_to(0);  // The connection charges for the text from here on.
  if (!result.failure && format_ != api::StreamFormat::none) begin_stream();
  if (is_streaming_) {
    if (format_ == api::StreamFormat::sse_with_done) result.events.push_back({"[DONE]"});
    const std::string last = frame(std::exchange(result.events, {}), format_);
    call_->exchange().end_stream(last);
    call_->log(std::to_string(result.failure ? result.failure->status : 200), result.note);
  } else if (result.failure) {
    call_->fail(*result.failure, result.note);
  } else {
    call_->reply({.body = std::move(result.body)}, result.note);
  }
}

}  // namespace plait::server
