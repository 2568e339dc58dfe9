// Text that commands take from the standard input or a file.
#pragma once
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

namespace plait::cli {

// Gives the exact bytes. Throws an Error as soon as there are too many.
std::string read_stdin(std::int64_t max_bytes = std::numeric_limits<std::int64_t>::max());
// Gives nothing for a terminal, or if there is no standard input, as under nohup.
std::string read_piped_text(std::int64_t max_bytes);

std::string with_unix_line_ends(std::string_view text);

}  // namespace plait::cli
