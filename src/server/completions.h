// The completions under way: hands their prompts to the engine, and its outputs to their clients.
#pragma once
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/runner.h"
#include "openai/reply.h"
#include "server/call.h"
#include "server/metrics.h"

namespace plait::server {

// Used on the serving thread only. The engine's thread wakes that one once for each step.
class Completions {
 public:
  Completions(Engine& engine, std::string model_name, http::Server& server);

  // The prompts must be tokenized. Either all of them run, or the call gets an error.
  void start(openai::CompletionRequest request, const std::shared_ptr<Call>& call);

  const Metrics& metrics() const { return metrics_; }

 private:
  // Its prompts have consecutive request ids.
  struct Completion {
    std::shared_ptr<Call> call;
    openai::Reply reply;
    RequestId first_id;
    RequestId end_id;
  };

  void deliver(const RequestOutput& output);
  void finish(const Completion& completion, std::string last_text);
  void abort(const Completion& completion);

  const std::string model_name_;
  const openai::Vocabulary vocabulary_;
  Metrics metrics_;
  RequestId next_id_ = 0;
  std::unordered_map<RequestId, std::shared_ptr<Completion>> unfinished_;
  std::string text_;  // Kept for its capacity.
  engine::Runner runner_;
};

}  // namespace plait::server
