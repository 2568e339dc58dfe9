// What a GGUF file says about sampling and stopping.
#pragma once
#include <optional>

#include "base/json_fwd.h"
#include "formats/gguf/header.h"
#include "formats/model_files.h"

namespace plait::formats::gguf {

// The header that holds a model's GGUF metadata. A folder that was converted from a GGUF file keeps
// a copy of it. Other models have none.
std::optional<Header> find_metadata(const ModelFiles& files);

// The file's end ids, its suppressed tokens and every key under general.sampling, with the names
// that generation_config.json has for them. Whoever reads the result refuses what it cannot follow.
Json generation_settings(const Header& header);

}  // namespace plait::formats::gguf
