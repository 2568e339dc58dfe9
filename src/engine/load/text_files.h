// A model's tokenizer, chat template and end ids, from its folder or from within its GGUF file.
#pragma once
#include <optional>
#include <vector>

#include "engine/load/generation_defaults.h"
#include "engine/load/model_spec.h"
#include "formats/model_files.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace plait::engine {

// With `lowercase`, the normalizer first lowers the case, as sentence-transformers has it do.
text::Tokenizer load_tokenizer(const formats::ModelFiles& files, bool lowercase = false);

std::optional<text::ChatTemplate> find_chat_template(const formats::ModelFiles& files,
                                                     const text::Tokenizer& tokenizer);

// Tokens that end a reply though the model's config may not list them.
std::vector<TokenId> implied_end_ids(const formats::ModelFiles& files,
                                     const text::Tokenizer& tokenizer);

// These three give what a model runs with. Trainers save a tokenizer and a template beside an
// adapter, and those of `config.lora` replace the model's, as they do for AutoTokenizer.
text::Tokenizer served_tokenizer(const ModelSpec& model, const EngineConfig& config);
std::optional<text::ChatTemplate> served_chat_template(const ModelSpec& model,
                                                       const EngineConfig& config,
                                                       const text::Tokenizer& tokenizer);
GenerationDefaults served_defaults(const ModelSpec& model, const EngineConfig& config,
                                   const text::Tokenizer& tokenizer);

}  // namespace plait::engine
