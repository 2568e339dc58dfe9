// config.json as transformers reads it: which part describes the text model, and which of its keys
// cannot change the result.
#pragma once
#include <filesystem>

#include "formats/config.h"
#include "formats/model_files.h"

namespace plait::formats {

// Throws an Error that says why, if `key` names a well-known family that plait cannot run.
void refuse_missing_family(const Config& config, std::string_view key);

// The whole file or, for a multimodal model, its `text_config` with the few outer keys that apply.
Config read_text_model_config(const std::filesystem::path& config_json);

// Call this once the model is recorded, so that its family has read what it follows. Throws an
// Error for a key of config.json that is neither read nor known to be harmless.
void refuse_unknown_settings(const ModelFiles& files, const Config& config);

// Some families have no sliding window, yet the cache of transformers' generate() applies one that
// their config names: to the answer, but not to the prompt. Throws if it is within
// `context_tokens`.
void refuse_stray_window(const Config& config, int context_tokens);

}  // namespace plait::formats
