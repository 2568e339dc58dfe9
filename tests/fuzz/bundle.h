// Turns a fuzzer's input into files.
#pragma once
#include <map>
#include <string>
#include <string_view>

namespace plait::fuzz {

// A bundle is several files in one input, each after a line such as "=== config.json". Names that
// are not plain are left out, so no input writes outside the scratch folder.
std::map<std::string, std::string_view> unbundle(std::string_view bundle);

}  // namespace plait::fuzz
