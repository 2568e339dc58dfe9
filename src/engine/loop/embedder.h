// Runs an embedding model or a reranker, with as many inputs in each step as fit.
//
// Clients are served round robin, one input each in a round, so a long list of inputs does not hold
// back another client's. Within a round, inputs go in the order of their arrival.
#pragma once
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/load/embedding_text.h"
#include "engine/load/pair_encoder.h"
#include "engine/loop/pooling.h"
#include "engine/plan/planner.h"
#include "plait/engine.h"

namespace plait::engine {

class Embedder {
 public:
  struct Input {
    EmbeddingRequest request;
    std::chrono::steady_clock::time_point arrival = std::chrono::steady_clock::now();
    int computed_tokens = 0;
    int failed_steps = 0;
    double queue_seconds = 0;
  };

  // Loads the model's weights. The device must outlive the embedder.
  Embedder(const ModelSpec& model, TextProcessor processor, const Plan& plan, Device& device);

  // Any thread may call these four. The first two throw RequestError.
  EmbeddingText text(const std::optional<std::string>& prompt_name = {}) const {
    return {settings_, processor_, longest_input_, prompt_name};
  }
  void check(const EmbeddingRequest& request) const;
  const std::optional<PairEncoder>& pair_encoder() const { return pair_encoder_; }  // A reranker's.
  const TextProcessor& processor() const { return processor_; }

  // The rest are for one thread at a time.
  void add(Input input);
  void abort(RequestId id);  // Does nothing if it is not queued here.
  bool idle() const { return queue_.empty(); }
  std::vector<RequestOutput> step();
  void add_to(EngineStats& stats) const;

 private:
  using Place = std::pair<std::int64_t, std::int64_t>;  // The round, then the order of arrival.
  struct Client {
    std::int64_t last_round = 0;
    int inputs = 0;
  };

  using Vectors = std::vector<std::optional<std::vector<float>>>;

  void fill_batch();
  Vectors pool_batch();
  std::vector<RequestOutput> retry_after(const std::exception& fault);
  RequestOutput finish(const Input& input, std::string error);

  const TextProcessor processor_;
  const formats::EmbeddingSettings settings_;
  const backend::Capacity capacity_;
  const int width_;
  const bool picks_rows_;  // Otherwise the model gives a row for every token, to take the mean of.
  const bool reads_token_types_;
  const int longest_input_;
  const program::CacheLayout layout_;
  std::unique_ptr<backend::Executor> executor_;
  Pooler pooler_;
  std::optional<PairEncoder> pair_encoder_;

  // Only the first input can be partly computed. Its pages start at 0.
  std::map<Place, Input> queue_;
  std::unordered_map<RequestId, Place> places_;
  std::unordered_map<std::uint64_t, Client> clients_;
  std::int64_t arrivals_ = 0;
  std::int64_t finished_tokens_ = 0;

  backend::Batch batch_;
  std::vector<float> token_types_;
  const int group_pages_;  // Each cache group has this many of the pages.
  std::vector<std::vector<std::vector<PageId>>> page_tables_;  // [input of a step][cache group]
};

}  // namespace plait::engine
