// Completions: hands their prompts to the engine, and its outputs to their clients.
#pragma once
#include <memory>
#include <string>

#include "openai/reply.h"
#include "server/dispatcher.h"

namespace plait::server {

// Used on the serving thread only.
class Completions {
 public:
  Completions(const Engine& engine, std::string model_name, Dispatcher& dispatcher);

  // The prompts must be tokenized. Either all of them run, or this throws a RequestError.
  void start(openai::CompletionRequest request, const std::shared_ptr<Call>& call);

 private:
  bool deliver(size_t prompt, const RequestOutput& output, openai::Reply& reply, Call& call);

  const std::string model_name_;
  const openai::Vocabulary vocabulary_;
  Dispatcher& dispatcher_;
  std::string text_;  // Kept for its capacity.
};

}  // namespace plait::server
