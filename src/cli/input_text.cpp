#include "cli/input_text.h"

#include <array>
#include <cerrno>
#include <cstdio>

#include "base/error.h"
#include "base/file.h"
#include "base/process.h"
#include "base/units.h"

namespace plait::cli {

std::string read_stdin(std::int64_t max_bytes) {
  std::string text;
  std::array<char, 4096> buffer{};
  while (const size_t count = std::fread(buffer.data(), 1, buffer.size(), stdin)) {
    text.append(buffer.data(), count);
    if (std::ssize(text) > max_bytes) {
      fail("The standard input may have at most {}.", format_bytes(max_bytes));
    }
  }
  if (std::ferror(stdin) != 0) fail("Cannot read the standard input.");
  return text;
}

std::string read_piped_text(std::int64_t max_bytes) {
  if (stdin_is_terminal()) return "";
  const int first = std::getc(stdin);
  if (std::ferror(stdin) != 0 && errno == EBADF) return "";
  std::ungetc(first, stdin);
  return with_unix_line_ends(decode_text_file(read_stdin(max_bytes), "The standard input"));
}

std::string with_unix_line_ends(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    if (!text.substr(at).starts_with("\r\n")) result += text[at];
  }
  return result;
}

}  // namespace plait::cli
