// What a model's own files add to every request: its end ids, stops and sampling defaults.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "formats/generation_config.h"
#include "plait/config.h"
#include "plait/request.h"
#include "sampling/sampler.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace plait::engine {

struct GenerationDefaults {
  std::vector<TokenId> end_ids;
  std::vector<std::string> stop;  // These texts end a reply, as an end id does.
  sampling::Settings sampling;
  std::optional<int> max_new_tokens;
  std::optional<int> max_length;
  int thinking_token_budget = -1;
  std::string template_kwargs_json;

  // Takes each value from the request if it has one, or else from the model.
  sampling::Settings sampling_for(const GenerationConfig& request) const;
  // The same, for the answer's length. Unlike a request's, the model's may exceed the context.
  std::optional<int> max_tokens_for(const GenerationConfig& request, int prompt_tokens) const;
};

GenerationDefaults make_generation_defaults(formats::GenerationConfig file,
                                            const text::Tokenizer& tokenizer);

// Lets the engine's options override the model's own defaults. `chat_template` may be null.
void apply_request_defaults(const RequestDefaults& given, const text::ChatTemplate* chat_template,
                            GenerationDefaults& defaults);

}  // namespace plait::engine
