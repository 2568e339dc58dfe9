// The stops and the chat template that mlc-chat-config.json gives a model. Neither function does
// anything for a model that MLC did not convert.
#pragma once
#include <optional>

#include "engine/load/model_spec.h"
#include "formats/generation_config.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace plait::engine {

void add_mlc_stops(const ModelSpec& model, formats::GenerationConfig& generation);

std::optional<text::ChatTemplate> find_mlc_chat_template(const ModelSpec& model,
                                                         const text::Tokenizer& tokenizer);

}  // namespace plait::engine
