// What to write instead of a flag that another engine has.
#pragma once
#include <string>
#include <string_view>

namespace plait::cli {

// Returns plait's flag for the same thing, "MODEL" for one that names the model, or else the flag
// with dashes for its underscores.
std::string own_flag_for(std::string_view flag);

}  // namespace plait::cli
