// Tokenizers are trained with Oniguruma's regular expressions, and run here with PCRE2's.
#pragma once
#include <string>
#include <string_view>

namespace plait::text {

// Rewrites what the two read differently, and throws an Error for what has no equivalent.
std::string oniguruma_to_pcre2(std::string_view source);

}  // namespace plait::text
