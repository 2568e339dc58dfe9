#include "cli/batch_input.h"

#include <fmt/core.h>

#include <utility>

#include "base/strings.h"

namespace plait::cli {

std::uint64_t fnv1a(std::string_view text, std::uint64_t hash) {
  for (const char byte : text) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3;
  return hash;
}

std::string BatchLine::hash() const {
  return fmt::format("{:016x}", fnv1a(std::to_string(index), fnv1a(trim(line.text))));
}

BatchInput::BatchInput(std::string path)
    : path_(std::move(path)), lines_(path_, kMaxBatchLineBytes) {
  peek();  // A folder opens, and fails only when it is read.
}

BatchInput::~BatchInput() {
  std::error_code ignored;
  if (aside_file_) std::filesystem::remove(aside_file_->path(), ignored);
}

std::int64_t BatchInput::count_lines() const {
  if (!std::filesystem::is_regular_file(path_)) return 0;
  std::int64_t count = 0;
  for (LineReader lines(path_, kKiB); lines.next();) ++count;
  return count;
}

void BatchInput::cut_lines_at(std::int64_t bytes) {
  if (bytes == kMaxBatchLineBytes) return;
  lines_.set_max_line_bytes(bytes);
  if (aside_lines_) aside_lines_->set_max_line_bytes(bytes + 1);  // Their texts follow a mark.
  if (next_ && std::ssize(next_->line.text) > bytes) {
    next_->line.text.resize(bytes);
    next_->line.text.shrink_to_fit();
    next_->line.is_too_long = true;
  }
}

const BatchLine* BatchInput::peek() {
  if (!next_aside_) next_aside_ = read_set_aside();
  if (next_aside_) return &*next_aside_;
  if (next_) return &*next_;
  std::optional<Line> line = lines_.next();
  if (!line) return nullptr;
  next_ = BatchLine{std::move(*line), lines_read_++};
  return &*next_;
}

BatchLine BatchInput::take() {
  return *std::exchange(next_aside_ ? next_aside_ : next_, std::nullopt);
}

// Each takes two lines of the file: its numbers, and its text behind a mark that keeps it as it is.
void BatchInput::set_aside(const BatchLine& line, const std::filesystem::path& temp_file) {
  if (!aside_file_) aside_file_.emplace(temp_file).clear();
  aside_file_->append(fmt::format("{} {} {:d}\n>{}\n", line.index, line.line.number,
                                  line.line.is_too_long, line.line.text));
}

void BatchInput::rewind() {
  if (aside_file_) aside_lines_.emplace(aside_file_->path(), INT64_MAX);
}

std::optional<BatchLine> BatchInput::read_set_aside() {
  const std::optional<Line> numbers = aside_lines_ ? aside_lines_->next() : std::nullopt;
  if (!numbers) return std::nullopt;
  const std::vector<std::string> fields = split_list(numbers->text, ' ');
  Line marked = aside_lines_->next().value();
  marked.text.erase(0, 1);
  return BatchLine{{.text = std::move(marked.text),
                    .number = std::stoll(fields.at(1)),
                    .is_ended = true,
                    .is_too_long = marked.is_too_long || fields.at(2) == "1"},
                   std::stoll(fields.at(0))};
}

}  // namespace plait::cli
