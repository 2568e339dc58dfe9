// The settings of tokenizer_config.json that override tokenizer.json. For some tokenizer classes,
// transformers takes only the vocabulary from that file, and builds the steps from these settings.
#pragma once
#include <string>

#include "base/json_fwd.h"
#include "text/spec.h"

namespace plait::text::hf {

// `family` is the tokenizer's class in lower case, such as "gpt2" for GPT2TokenizerFast.
void apply_overrides(const Json& tokenizer_config, const std::string& family, TokenizerSpec& spec);

// Gives a SentencePiece vocabulary the steps of LlamaTokenizer, if AutoTokenizer would use that
// class.
void apply_llama_class(const Json& tokenizer_config, const std::string& model_type,
                       TokenizerSpec& spec);

// Follows `fix_mistral_regex`. `model_config` is the folder's config.json.
void fix_mistral_regex(const Json& model_config, TokenizerSpec& spec);

}  // namespace plait::text::hf
