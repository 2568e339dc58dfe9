// The task that embeds or scores a list of inputs, in any protocol.
#pragma once
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/task.h"

namespace plait::api {

// Writes one protocol's reply.
class EmbeddingWriter {
 public:
  virtual ~EmbeddingWriter() = default;

  virtual void add(const RequestOutput& output) = 0;  // Takes each input's output, in order.
  virtual size_t held_back_bytes() const = 0;
  virtual std::string take_body(const Usage& usage) = 0;  // The usage counts all inputs.
};

std::unique_ptr<Task> make_embedding_task(std::vector<std::vector<TokenId>> inputs,
                                          std::optional<int> dimensions,
                                          std::unique_ptr<EmbeddingWriter> writer);
// Takes requests that lack only their ids and their client.
std::unique_ptr<Task> make_embedding_task(std::vector<EmbeddingRequest> requests,
                                          std::unique_ptr<EmbeddingWriter> writer);

// Rewrites the engine's error for one of `count` inputs to say which input it is.
RequestError with_input_index(const RequestError& error, size_t index, size_t count);

}  // namespace plait::api
