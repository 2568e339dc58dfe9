// Runs a parsed template.
#pragma once
#include <chrono>
#include <string>

#include "text/jinja/syntax.h"

namespace plait::text::jinja {

// The caller keeps a Budget alive. Throws an Error that gives the line.
std::string render(const Block& statements, Entries variables,
                   std::chrono::system_clock::time_point now);

}  // namespace plait::text::jinja
