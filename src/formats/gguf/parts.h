// Which files make up a GGUF model.
#pragma once
#include <functional>
#include <string>
#include <vector>

#include "formats/gguf/header.h"

namespace plait::formats::gguf {

// How the name of a part ends, such as "-00001-of-00003.gguf" for index 0.
std::string part_ending(int index, int count);

// Gives `first`, followed by the other parts that it says the model has.
std::vector<Header> with_other_parts(Header first,
                                     const std::function<Header(const std::string& file)>& open);

}  // namespace plait::formats::gguf
