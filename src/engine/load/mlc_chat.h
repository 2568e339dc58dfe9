// What mlc-chat-config.json adds to a model's processor.
#pragma once
#include <optional>

#include "engine/load/model_spec.h"
#include "formats/generation_config.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace plait::engine {

// Adds its stops, and its conv_template if there is no template yet. Does nothing for a model that
// MLC did not convert.
void follow_mlc_chat_config(const ModelSpec& model, const text::Tokenizer& tokenizer,
                            std::optional<text::ChatTemplate>& chat_template,
                            formats::GenerationConfig& defaults);

}  // namespace plait::engine
