#include "base/line_reader.h"

#include <algorithm>
#include <cstdio>

#include "base/descriptors.h"
#include "base/units.h"

namespace plait {

LineReader::LineReader(const std::filesystem::path& path, std::int64_t max_line_bytes)
    : name_(path.string()),
      file_(open_file(path, OpenMode::read)),
      owns_file_(true),
      max_line_bytes_(max_line_bytes) {
  if (file_ == kNoDescriptor) fail_to("read", path);
}

LineReader::LineReader(std::int64_t max_line_bytes)
    : name_("the standard input"),
      file_(standard_input()),
      owns_file_(false),
      max_line_bytes_(max_line_bytes) {}

LineReader::~LineReader() {
  if (owns_file_) close_file(file_);
}

std::optional<Line> LineReader::next() {
  while (!is_at_end_) {
    Line line = read_line();
    if (line.text.find_first_not_of(" \t") != std::string::npos || line.is_too_long) return line;
  }
  return std::nullopt;
}

int LineReader::read_byte() {
  if (position_ == buffer_.size() && !is_at_end_) {
    buffer_.resize(16 * kKiB);
    const std::int64_t count = read_some(file_, buffer_);
    const std::error_code reason = last_error();
    buffer_.resize(std::max<std::int64_t>(count, 0));
    position_ = 0;
    if (count < 0) fail_to("read", name_, reason);
    is_at_end_ = count == 0;
  }
  if (is_at_end_) return EOF;
  ++offset_;
  return static_cast<unsigned char>(buffer_[position_++]);
}

// Gives the next code unit, which is a byte or in UTF-16 two of them, or EOF.
int LineReader::read_unit() {
  const int first = read_byte();
  if (offset_ == 1 && (first == 0xFF || first == 0xFE)) {
    utf16_mark_ = first == 0xFF ? "\xFF\xFE" : "\xFE\xFF";
    read_byte();
    return read_unit();
  }
  if (utf16_mark_.empty() || first == EOF) return first;
  const int second = read_byte();
  if (second == EOF) return EOF;
  return utf16_mark_[0] == '\xFF' ? second << 8 | first : first << 8 | second;
}

Line LineReader::read_line() {
  Line line{.number = ++lines_, .offset = offset_};
  int unit = read_unit();
  if (follows_return_ && unit == '\n') {
    line.offset = offset_;
    unit = read_unit();
  }
  const bool is_utf16 = !utf16_mark_.empty();
  std::string bytes = is_utf16 ? "\xFE\xFF" : "";
  for (std::int64_t count = 0; unit != EOF && unit != '\n' && unit != '\r'; unit = read_unit()) {
    line.is_too_long = ++count > max_line_bytes_;
    if (line.is_too_long) continue;
    if (is_utf16) bytes += static_cast<char>(unit >> 8);
    bytes += static_cast<char>(unit);
  }
  follows_return_ = unit == '\r';
  line.is_ended = unit != EOF;
  line.text = decode_text(std::move(bytes));
  // In UTF-16 without its mark, the first character has a zero byte if it is ASCII. Zeros further
  // on, as a power cut leaves them, spoil only their own line.
  const size_t zero = line.text.find('\0');
  if (zero != std::string::npos && line.offset + static_cast<std::int64_t>(zero) < 2) {
    refuse_zero_bytes(name_);
  }
  return line;
}

}  // namespace plait
