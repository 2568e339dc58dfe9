// Passes a task's answer to its HTTP client, whole or as a stream, which it frames.
#pragma once
#include <memory>
#include <utility>

#include "api/dispatcher.h"
#include "server/call.h"

namespace plait::server {

class CallRecipient final : public api::Recipient {
 public:
  CallRecipient(std::shared_ptr<Call> call, api::StreamFormat format)
      : call_(std::move(call)), format_(format) {}

  bool is_behind() const override { return call_->exchange().is_behind(); }
  void write(api::StreamEvents events) override;
  void finish(api::TaskResult result) override;

 private:
  void begin_stream();  // The status is 200 from then on, whatever follows.

  std::shared_ptr<Call> call_;
  api::StreamFormat format_;
  bool is_streaming_ = false;
};

}  // namespace plait::server
