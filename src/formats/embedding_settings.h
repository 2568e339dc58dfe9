// How a model's hidden states become one vector, as the files of sentence-transformers tell.
#pragma once
#include <optional>
#include <string>

#include "formats/config.h"
#include "formats/model_files.h"

namespace plait::formats {

enum class Pooling { mean, first_token, last_token };

struct EmbeddingSettings {
  // Whether a text goes through the model's chat template, as a user's message.
  enum class Chat { never, always, if_it_has_a_template };

  Pooling pooling;
  bool normalize = true;
  std::optional<int> trained_tokens;  // The longest input that the model was meant for.
  bool lowercase = false;
  std::string prompt;  // It goes before every text or, in a chat, is the system message.
  Chat chat = Chat::never;
  std::string message_format =
      "auto";  // Or "flat", if a message's content is known to be a string.
  bool add_generation_prompt = false;
  std::string template_kwargs_json;
};

bool has_embedding_settings(const ModelFiles& files);

// Without a modules.json, gives what sentence-transformers assumes for a plain model. Refuses, by
// name, any module or setting that plait cannot follow.
EmbeddingSettings read_embedding_settings(const ModelFiles& files, const Config& model_config);

}  // namespace plait::formats
