// The checksums of a converted model's config, tokenizer and other small files.
#pragma once
#include <filesystem>
#include <map>
#include <string>

#include "formats/converted/manifest.h"

namespace plait::formats::converted {

// Gives Manifest::files for a folder that has just been written.
std::map<std::string, std::string> hash_companions(const std::filesystem::path& folder);

// Throws an Error if a file has been changed, removed or added since the model was converted. The
// message tells how to keep a deliberate edit. Version 1 has no such checksums, and always passes.
void check_companions(const ModelFiles& files, const Manifest& manifest);

}  // namespace plait::formats::converted
