// How a model's hidden states become one vector, as the files of sentence-transformers tell.
#pragma once
#include <optional>
#include <string>

#include "formats/model_files.h"

namespace plait::formats {

enum class Pooling { mean, first_token, last_token };

struct EmbeddingSettings {
  Pooling pooling;
  bool normalize = true;
  std::optional<int> trained_tokens;  // The longest input that it was meant for.
  bool lowercase = false;
  std::string prompt;  // Goes before every text.
};

bool has_embedding_settings(const ModelFiles& files);

// Nothing without a modules.json. Refuses, by name, any module or setting that it cannot follow.
std::optional<EmbeddingSettings> read_embedding_settings(const ModelFiles& files);

}  // namespace plait::formats
