// The lines of a batch job's input that are still to run.
#pragma once
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/line_reader.h"
#include "base/partial_file.h"
#include "base/units.h"

namespace plait::cli {

inline constexpr std::int64_t kMaxBatchLineBytes = 64 * kMiB;
inline constexpr std::string_view kBatchIdPrefix = "batch_req_";
inline constexpr size_t kLineHashDigits = 16;

// FNV-1a, which the ids of records that are on disk depend on.
std::uint64_t fnv1a(std::string_view text, std::uint64_t hash = 0xCBF29CE484222325);

struct BatchLine {
  Line line;
  std::int64_t index = 0;  // Counts the earlier lines that are not blank.

  std::string hash() const;  // This covers the text and the index, and ends the record's id.
};

class BatchInput {
 public:
  explicit BatchInput(std::string path);
  ~BatchInput();
  BatchInput(const BatchInput&) = delete;
  BatchInput& operator=(const BatchInput&) = delete;

  const std::string& path() const { return path_; }
  std::int64_t count_lines() const;  // Gives 0 for a pipe, which can be read only once.

  // From now on, only this much of a line is kept. It must not be more than kMaxBatchLineBytes.
  void cut_lines_at(std::int64_t bytes);

  const BatchLine* peek();  // Gives null at the end.
  BatchLine take();         // Takes the line that peek() gave.

  // Lines that are set aside come again, before the rest, after rewind(). They wait in a temp file,
  // because the input may be a pipe, and there may be more of them than memory holds.
  void set_aside(const BatchLine& line, const std::filesystem::path& temp_file);
  void rewind();

 private:
  std::optional<BatchLine> read_set_aside();

  std::string path_;
  LineReader lines_;
  std::int64_t lines_read_ = 0;
  std::optional<BatchLine> next_;
  std::optional<PartialFile> aside_file_;
  std::optional<LineReader> aside_lines_;
  std::optional<BatchLine> next_aside_;
};

}  // namespace plait::cli
