// How a model's hidden states become one vector or score, as sentence-transformers' files tell.
#pragma once
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/config.h"
#include "formats/head_modules.h"
#include "formats/model_files.h"

namespace plait::formats {

enum class Pooling { mean, first_token, last_token };

struct EmbeddingSettings {
  // Whether a text goes through the model's chat template, as a user's message.
  enum class Chat { never, always, if_it_has_a_template };

  // Where a reranker's score comes from.
  enum class Score {
    none,
    modules,
    classifier,    // The family's own, which also chooses the pooling.
    token_logits,  // The logit of `true_token`, less that of any `false_token`.
    two_labels,    // The first row of the tensor `score`, less the second.
  };

  bool reranks() const { return score != Score::none; }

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
  std::map<std::string, std::string> prompts;  // A request may name one in place of `prompt`.
  bool pools_prompts = true;
  std::vector<HeadModule> modules;
  Score score = Score::none;
  int true_token = 0;
  std::optional<int> false_token;
};

// A config that plait makes, of a GGUF file say, may have this section in place of modules.json. It
// has `pooling_mode`, `dense` with the width of each projection, `two_labels`, or the token ids of
// LogitScore.
inline constexpr std::string_view kEmbeddingSection = "plait_embedding";

bool is_sequence_classifier(const Config& model_config);
bool has_embedding_settings(const ModelFiles& files, const Config& model_config);

// Without a modules.json, gives what sentence-transformers assumes for a plain model. Refuses, by
// name, any module or setting that plait cannot follow.
EmbeddingSettings read_embedding_settings(const ModelFiles& files, const Config& model_config);

}  // namespace plait::formats
