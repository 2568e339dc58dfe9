// A text file or a pipe, line by line, in bounded memory. It takes what read_text_file() does, and
// LF, CRLF or CR between lines.
#pragma once
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "base/file.h"

namespace plait {

struct Line {
  std::string text;  // It is UTF-8, and has no line end.
  std::int64_t number = 0;
  std::int64_t offset = 0;   // Where the line starts in the file.
  bool is_ended = false;     // Only the last line may lack a line end.
  bool is_too_long = false;  // The text is then only its start.
};

// Every failure is an Error that names the file.
class LineReader {
 public:
  LineReader(const std::filesystem::path& path, std::int64_t max_line_bytes);
  explicit LineReader(std::int64_t max_line_bytes);  // Reads the standard input.
  ~LineReader();
  LineReader(const LineReader&) = delete;
  LineReader& operator=(const LineReader&) = delete;

  void set_max_line_bytes(std::int64_t bytes) { max_line_bytes_ = bytes; }

  // Skips blank lines. Never waits for more than the line that it gives.
  std::optional<Line> next();

 private:
  int read_byte();
  int read_unit();
  Line read_line();

  std::string name_;
  Descriptor file_;
  bool owns_file_;
  std::string buffer_;
  size_t position_ = 0;  // In the buffer.
  bool is_at_end_ = false;
  std::int64_t max_line_bytes_;
  std::string utf16_mark_;  // The byte-order mark, if the file is UTF-16.
  std::int64_t offset_ = 0;
  std::int64_t lines_ = 0;
  bool follows_return_ = false;
};

}  // namespace plait
