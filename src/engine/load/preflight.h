// The checks that need no weights, and that reading the models' configs has not made already.
#pragma once
#include "engine/load/model_set.h"

namespace plait::engine {

// Throws what starting an engine would, for tokenizers, templates and generation settings. A folder
// that has neither weights nor a tokenizer can still be planned.
void check_text_files(const EngineConfig& config, const ModelSet& models);

// Refuses a multimodal model whose text model plait could not find, by the names of its tensors.
void check_tensor_names(const ModelSet& models);

}  // namespace plait::engine
