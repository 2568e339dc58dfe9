// The lines of a batch job's input, each with the id that ties its record to it.
#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/line_reader.h"
#include "base/units.h"

namespace plait::cli {

inline constexpr std::int64_t kMaxBatchLineBytes = 16 * kMiB;
inline constexpr std::string_view kBatchIdPrefix = "batch_req_";

struct BatchLine {
  Line line;
  // Hashes of the job's settings, and of the line's text and place among those that are not blank.
  std::string id;
};

class BatchInput {
 public:
  // `settings` is any text that differs between jobs whose records must not be mixed.
  BatchInput(std::string path, std::string_view settings);

  const std::string& path() const { return path_; }
  const std::string& id_prefix() const { return id_prefix_; }  // The part from the settings.
  std::int64_t count_lines() const;  // 0 for a pipe, which can be read only once.

  const BatchLine* peek();  // Null at the end.
  BatchLine take();         // What peek() gave.

 private:
  std::string path_;
  std::string id_prefix_;
  LineReader lines_;
  std::int64_t taken_ = 0;
  std::optional<BatchLine> next_;
};

}  // namespace plait::cli
