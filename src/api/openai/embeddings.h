// /v1/embeddings: its body as a typed request, and its vectors as a reply.
#pragma once
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/embedding_task.h"
#include "api/field.h"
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
EmbeddingsRequest parse_embeddings_request(Body& body, const Engine& engine);

class EmbeddingsReply final : public EmbeddingWriter {
 public:
  EmbeddingsReply(const EmbeddingsRequest& request, std::string_view model);

  void add(const RequestOutput& output) override;
  size_t held_back_bytes() const override { return body_.size(); }
  std::string take_body(const Usage& usage) override;

 private:
  bool as_base64_;
  size_t added_ = 0;
  std::string body_;
  JsonWriter json_{body_};
};

}  // namespace plait::api::openai
