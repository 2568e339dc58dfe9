// Unicode's normal forms, as the `tokenizers` package computes them.
#pragma once
#include <string>
#include <string_view>

#include "text/spec.h"

namespace plait::text {

// Appends to `out`. The text must be valid UTF-8.
void normalize_unicode(std::string_view text, step::NormalizeUnicode form, std::string& out);

}  // namespace plait::text
