// A batch job's output, which is also its state. It holds the records of the input's first lines,
// in order, and after a crash perhaps a part of the next.
#pragma once
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/partial_file.h"
#include "cli/batch_input.h"
#include "cli/batch_settings.h"

namespace plait::cli {

// To replace the records of lines that run again, it copies the output to OUTPUT.plait-incomplete
// with the new records in their places, and renames that over the output after the last of them. If
// the job is killed meanwhile, the next run completes the copy first.
class BatchOutput {
 public:
  // Leaves in `input` only the lines that are to run: those with no record, and those that failed
  // though they are well-formed. Removes a torn record. If the file is in use or is not this job's,
  // throws an Error and leaves its records as they are.
  BatchOutput(const std::string& path, BatchInput& input, BatchSettings& settings);

  // These count the records that stay, and those that this run has written.
  std::int64_t records() const { return records_; }
  std::int64_t errors() const { return errors_; }
  std::int64_t retries() const { return retries_; }  // Lines whose new record is still to come.

  // The records must come in the order of the input's lines.
  void write(std::int64_t line_index, std::string_view record);
  void finish() { file_->sync(); }

 private:
  void resume(BatchInput& input, BatchSettings& settings);
  bool keeps(const Line& record, const BatchLine& line, BatchSettings& settings,
             const std::string& input_path) const;
  [[noreturn]] void refuse(std::string_view reason) const;
  void count(std::string_view record);

  void recover_copy();
  void replace(std::int64_t line_index, std::string_view record);
  void finish_copy();

  std::string path_;
  std::filesystem::path real_path_;  // The file itself, if the path is a link.
  std::filesystem::path copy_path_;
  std::unique_ptr<PartialFile> file_;
  std::int64_t records_ = 0;
  std::int64_t errors_ = 0;
  std::int64_t retries_ = 0;

  std::unique_ptr<PartialFile> copy_;
  std::optional<LineReader> originals_;  // It is at the first record that the copy lacks.
  std::int64_t copied_ = 0;
};

}  // namespace plait::cli
