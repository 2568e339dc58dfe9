// What a model's own files add to every request: its end ids, stops and sampling defaults.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "formats/generation_config.h"
#include "plait/request.h"
#include "sampling/sampler.h"
#include "text/tokenizer.h"

namespace plait::engine {

struct GenerationDefaults {
  std::vector<TokenId> end_ids;
  std::vector<std::string> stop;  // These texts end a reply, as an end id does.
  sampling::Settings sampling;
  std::optional<int> max_new_tokens;
  std::optional<int> max_length;

  // Takes each value from the request if it has one, or else from the model.
  sampling::Settings sampling_for(const GenerationConfig& request) const;
  // The same, for the answer's length. Unlike a request's, the model's may exceed the context.
  std::optional<int> max_tokens_for(const GenerationConfig& request, int prompt_tokens) const;
};

GenerationDefaults make_generation_defaults(formats::GenerationConfig file,
                                            const text::Tokenizer& tokenizer);

}  // namespace plait::engine
