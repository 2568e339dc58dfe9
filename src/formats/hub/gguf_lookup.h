// Decides whether a name on the hub means a GGUF file, and which.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "formats/hub/model_name.h"
#include "formats/hub/repository.h"

namespace plait::formats::hub {

// Gives the path of the file, or of its first part. A name with no type means a GGUF file only if
// the repository has no other weights.
std::optional<std::string> find_gguf(Repository& repository, const ModelName& name);
// Does the same for a caller that has the paths of all the repository's files.
std::optional<std::string> find_gguf(std::vector<std::string> files, const ModelName& name);

// Gives the repository's files or, if the hub does not list them, those in the cache and any vision
// tower of `model_file` that has a usual name. Only the first call for a commit needs the network.
std::vector<std::string> files_beside(Repository& repository, const std::string& model_file);

}  // namespace plait::formats::hub
