// Writes results to the standard output.
#pragma once
#include <string_view>

namespace plait::cli {

void print(std::string_view text);  // Flushes at once. Throws an Error if the write fails.

}  // namespace plait::cli
