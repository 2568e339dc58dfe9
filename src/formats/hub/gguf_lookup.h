// Decides whether a name on the hub means a GGUF file, and which.
#pragma once
#include <optional>
#include <string>

#include "formats/hub/model_name.h"
#include "formats/hub/repository.h"

namespace plait::formats::hub {

// Gives the path of the file, or of its first part. A name with no type means a GGUF file only if
// the repository has no other weights.
std::optional<std::string> find_gguf(Repository& repository, const ModelName& name);

}  // namespace plait::formats::hub
