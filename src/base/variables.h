// The parts of expand_path() that the platforms share.
#pragma once
#include <string>
#include <string_view>

namespace plait {

std::string home_from(const std::string& variable);  // It is "." if that is not set.

// Replaces $NAME and ${NAME} if `signs` has "$", and %NAME% if it has "%". A variable that is not
// set stays as it is.
std::string expand_variables(std::string text, std::string_view signs);

}  // namespace plait
