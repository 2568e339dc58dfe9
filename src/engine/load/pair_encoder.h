// Makes a reranker's input of a query and a document. Neither can spell a control token.
#pragma once
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "engine/load/text_processor.h"
#include "plait/request.h"

namespace plait::engine {

// Any thread may use it.
class PairEncoder {
 public:
  using Ids = std::vector<TokenId>;
  // A prompt's own text, before the instruction, the query and the document, and after them.
  using Prompt = std::array<std::string, 4>;

  // What the pairs of one query have in common, so that it is worked out once.
  struct Query {
    Ids ids;
    std::int64_t own_tokens = 0;  // Those of the prompt or the frame.
    const Prompt* prompt = nullptr;
    std::string_view instruction;
  };

  // Throws an Error if the model's files do not say how. `processor` must outlive it.
  PairEncoder(const ModelSpec& model, const TextProcessor& processor, int max_tokens);

  // These two throw RequestError. The pairs that they are given may differ only in the document.
  Query read_query(const TextPair& pair) const;
  EmbeddingRequest encode(const Query& query, const TextPair& pair) const;

 private:
  Ids encode_marked(const text::MarkedText& text, const char* field) const;
  Ids leading_ids(std::string_view text, std::int64_t wanted, const char* field) const;
  Ids encode_prompt(const Query& query, std::string_view text, std::string_view document) const;
  void cut_to_fit(const TextPair& pair, std::int64_t room, Ids& query, Ids& document) const;
  EmbeddingRequest in_frame(const Ids& query, const Ids& document) const;

  const text::Tokenizer& tokenizer_;
  const text::ControlTokens control_;
  const int max_tokens_;
  std::string instruction_;
  bool has_prompts_ = true;  // Otherwise the tokenizer's special tokens frame the pair.
  Prompt instructed_;
  Prompt uninstructed_;
};

}  // namespace plait::engine
