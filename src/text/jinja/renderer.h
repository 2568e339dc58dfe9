// Runs a parsed template.
#pragma once
#include <chrono>

#include "text/jinja/syntax.h"

namespace plait::text::jinja {

// The caller keeps a Budget alive. Throws an Error that gives the line.
MarkedText render(const Block& statements, Entries variables,
                  std::chrono::system_clock::time_point now);

}  // namespace plait::text::jinja
