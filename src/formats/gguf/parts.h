// Which files make up a GGUF model.
#pragma once
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf/header.h"

namespace plait::formats::gguf {

// What publishers usually call the file, or its first part, for a type such as "Q4_K_M" in the
// repository "org/name". The likeliest come first.
std::vector<std::string> usual_file_names(std::string_view repository, std::string_view type);

// `first`, followed by the other parts that it says the model has.
std::vector<Header> with_other_parts(Header first,
                                     const std::function<Header(const std::string& file)>& open);

}  // namespace plait::formats::gguf
