// Passes a task's answer to its HTTP client, whole or as a stream of server-sent events (SSE).
#pragma once
#include <memory>
#include <utility>

#include "openai/dispatcher.h"
#include "server/call.h"

namespace plait::server {

class CallRecipient final : public openai::Recipient {
 public:
  CallRecipient(std::shared_ptr<Call> call, bool is_streamed)
      : call_(std::move(call)), is_streamed_(is_streamed) {}

  void begin_stream();  // The status is 200 from then on, whatever follows.

  bool is_behind() const override { return call_->exchange().is_behind(); }
  void write(std::string_view events) override;
  void finish(openai::TaskResult result) override;

 private:
  std::shared_ptr<Call> call_;
  bool is_streamed_;
  bool is_streaming_ = false;
};

}  // namespace plait::server
