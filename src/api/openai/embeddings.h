// /v1/embeddings: its body as a typed request, and its vectors as a reply.
#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_writer.h"
#include "plait/engine.h"

namespace plait::api::openai {

// Each input becomes one request to the engine.
struct EmbeddingsRequest {
  std::vector<std::vector<TokenId>> inputs;
  std::optional<int> dimensions;
  bool as_base64 = false;
  std::vector<std::string> unknown_fields;  // They had no effect, and deserve a warning.
};

// Tokenizes too, so it takes time in proportion to the body. Throws RequestError.
EmbeddingsRequest parse_embeddings_request(std::string_view body, const Engine& engine);

// Rewrites the engine's error for one of `count` inputs to say which input it is.
RequestError with_input_index(const RequestError& error, size_t index, size_t count);

class EmbeddingsReply {
 public:
  EmbeddingsReply(const EmbeddingsRequest& request, std::string_view model);

  void add(const RequestOutput& output);  // Takes each input's output in order, but no error.
  bool finished() const { return added_ == inputs_; }
  std::int64_t prompt_tokens() const { return prompt_tokens_; }
  size_t held_back_bytes() const { return body_.size(); }
  std::string take_json();  // The reply must be finished.

 private:
  size_t inputs_;
  bool as_base64_;
  size_t added_ = 0;
  std::int64_t prompt_tokens_ = 0;
  std::string body_;
  JsonWriter json_{body_};
};

}  // namespace plait::api::openai
