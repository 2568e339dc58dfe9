// Images that the user names on the command line or in a chat.
#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "plait/image.h"

namespace plait::cli {

// Throws an Error that names the file. The name is also each image's field.
std::vector<Image> read_image_files(const std::vector<std::string>& paths);

// Takes a path as it is typed, or as a terminal writes one that is dropped on it: in quotes, with
// backslashes before its spaces, or as a file URL.
std::string typed_path(std::string_view text);

std::string data_url(const Image& image);

}  // namespace plait::cli
