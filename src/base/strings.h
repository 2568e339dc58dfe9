// Trims and splits text that people type.
#pragma once
#include <string>
#include <string_view>
#include <vector>

namespace plait {

std::string_view trim(std::string_view text);  // Removes spaces, tabs and line ends.

// Gives every part, empty ones included, so there is always at least one.
std::vector<std::string_view> split(std::string_view text, char separator);

// Splits a list that a person typed. Items are trimmed, and empty ones are left out.
std::vector<std::string> split_list(std::string_view text, char separator);

}  // namespace plait
