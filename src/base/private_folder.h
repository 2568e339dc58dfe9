// Folders for what other users must not read.
#pragma once
#include <filesystem>

namespace plait {

// Creates the folder if it is absent, in a parent that exists, and lets only this user open it.
// Throws an Error if it is a link, or belongs to another user.
void make_private_folder(const std::filesystem::path& folder);

}  // namespace plait
