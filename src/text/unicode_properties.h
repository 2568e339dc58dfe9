// The characters that \p{...} stands for in a regex.
#pragma once
#include <string_view>
#include <utility>
#include <vector>

namespace plait::text {

// Knows the general categories by their short names, Letter, Number, and the two properties of
// emoji. Gives ranges with both ends included, or none for another name.
std::vector<std::pair<char32_t, char32_t>> ranges_with_property(std::string_view name);

}  // namespace plait::text
