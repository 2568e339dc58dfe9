// The keys that a tokenizer's files may have. Any other is refused, since it might change the ids.
// Errors are clauses, for the caller to put after the file's name.
#pragma once
#include "base/json_fwd.h"

namespace plait::text::hf {

enum class UnknownKeys { refused, ignored };

void refuse_unknown_config_keys(const Json& tokenizer_config);
void refuse_unknown_pipeline_keys(const Json& tokenizer_json);

}  // namespace plait::text::hf
