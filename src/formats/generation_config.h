// How a model's authors want it to be sampled and stopped.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "base/types.h"
#include "formats/config.h"

namespace plait::formats {

struct GenerationConfig {
  // Those of generation_config.json and config.json together. The tokenizer may name one more.
  // They are not negative, but may lie past the vocabulary.
  std::vector<TokenId> end_ids;
  std::optional<TokenId> begin_id;
  std::vector<std::string> stop;  // Texts that end a reply, as an end id does.

  // For requests that leave them out. All are in range. `do_sample` has no say: most files omit it,
  // which in transformers means greedy, whereas OpenAI's clients expect sampling.
  std::optional<float> temperature;
  std::optional<float> top_p;
  std::optional<int> top_k;  // 0: no limit.
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
};

// Works without a generation_config.json too.
GenerationConfig read_generation_config(const ModelFiles& files, const Config& model_config);

}  // namespace plait::formats
