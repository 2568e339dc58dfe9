// Runs an embedding model. Inputs go in the order of arrival, as many to a step as fit.
#pragma once
#include <chrono>
#include <list>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/load/text_processor.h"
#include "engine/loop/pooling.h"
#include "engine/plan/planner.h"
#include "plait/engine.h"

namespace plait::engine {

class Embedder {
 public:
  struct Input {
    EmbeddingRequest request;
    std::chrono::steady_clock::time_point arrival = std::chrono::steady_clock::now();
    int computed = 0;  // Tokens.
    double queue_seconds = 0;
  };

  // Loads the weights of the plan's last model. The device must outlive the embedder.
  Embedder(const ModelSpec& model, TextProcessor processor, const Plan& plan, Device& device);

  // Any thread may call these two, which throw RequestError.
  std::vector<TokenId> tokenize(std::string_view text) const;
  void check(const EmbeddingRequest& request) const;

  // The rest are for one thread at a time.
  void add(Input input);
  void abort(RequestId id);  // Does nothing if it is not queued here.
  bool idle() const { return queue_.empty(); }
  std::vector<RequestOutput> step();
  void add_to(EngineStats& stats) const;

 private:
  void fill_batch();
  RequestOutput finish_first(std::string error = {});

  const TextProcessor processor_;
  const formats::EmbeddingSettings settings_;
  const backend::Capacity capacity_;
  const int width_;
  const int longest_input_;
  std::unique_ptr<backend::Executor> executor_;
  Pooler pooler_;

  std::list<Input> queue_;  // Only the first can be partly computed. Its pages start at 0.
  std::unordered_map<RequestId, std::list<Input>::iterator> places_;
  std::int64_t finished_tokens_ = 0;

  backend::Batch batch_;
  std::vector<std::vector<PageId>> page_tables_;  // One for each input that a step can hold.
};

}  // namespace plait::engine
