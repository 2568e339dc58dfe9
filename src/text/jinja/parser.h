// Reads a template's statements.
#pragma once
#include <string_view>

#include "text/jinja/syntax.h"

namespace plait::text::jinja {

// Throws an Error that gives the line. No Budget may exist on the thread: the result outlives it.
Block parse(std::string_view source);

}  // namespace plait::text::jinja
