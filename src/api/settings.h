// The fields that mean the same in several protocols, whether as their own or as extensions.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "api/field.h"
#include "plait/request.h"

namespace plait::api {

std::string read_model_name(Body& body);

// Reads the sampling settings, stops and constraints, by their names in a chat completion.
GenerationConfig read_config(Body& body);
GenerationConfig read_single_config(Body& body);  // Does the same, but refuses several samples.
// Reads top_logprobs, and gives GenerationConfig::logprobs.
std::optional<int> read_top_logprobs(Body& body, bool wants_logprobs);
std::vector<std::string> read_stop(const Field& field);

// Only a template can act on these, so they become its variables.
struct TemplateHints {
  std::optional<std::string> effort;
  std::optional<std::string> verbosity;
  std::optional<bool> thinks;
};

// Reads chat_template_kwargs, whose own keys win over the hints.
std::string read_template_kwargs(Body& body, const TemplateHints& hints);

}  // namespace plait::api
