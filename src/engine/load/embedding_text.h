// Makes an embedding model's input of a text.
#pragma once
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/load/text_processor.h"
#include "plait/request.h"

namespace plait::engine {

// Throws an Error if the model needs a chat template that it lacks, or that plait cannot follow.
void check_chat_template(const ModelSpec& model, const TextProcessor& processor);

// What it is made of must outlive it. Any thread may use it, and it throws RequestError.
class EmbeddingText {
 public:
  // Without a `prompt_name`, texts get the model's default prompt.
  EmbeddingText(const formats::EmbeddingSettings& settings, const TextProcessor& processor,
                int longest_input, const std::optional<std::string>& prompt_name);

  std::vector<TokenId> tokenize(std::string_view text, std::optional<int> max_tokens = {}) const;
  std::vector<TokenId> truncated(std::string_view text, const Truncation& truncation) const;
  void truncate(std::vector<TokenId>& ids, const Truncation& truncation) const;

 private:
  const formats::EmbeddingSettings& settings_;
  const TextProcessor& processor_;
  int longest_input_;
  std::string prompt_;
};

}  // namespace plait::engine
