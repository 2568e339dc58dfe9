// Opens a file in a folder that others may be changing.
#pragma once
#include <filesystem>

#include "base/file.h"

namespace plait {

// `relative` has no "..". Gives kNoDescriptor if any part of it is a link, and never waits for a
// pipe's writer. Windows, where links take a privilege to make, follows them.
Descriptor open_beneath(const std::filesystem::path& folder, const std::filesystem::path& relative);

}  // namespace plait
