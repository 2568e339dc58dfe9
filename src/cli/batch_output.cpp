#include "cli/batch_output.h"

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "cli/batch_records.h"

namespace plait::cli {
namespace fs = std::filesystem;
namespace {

// No other settings would cure a line that cannot even be read as a request.
bool is_well_formed(const Line& line, const Json& defaults) {
  try {
    RecordLabel unused;
    read_batch_request(line, defaults, unused);
    return true;
  } catch (const RequestError&) {
    return false;
  }
}

}  // namespace

BatchOutput::BatchOutput(const std::string& path, BatchInput& input, BatchSettings& settings)
    : path_(path), file_(std::make_unique<PartialFile>(path)) {
  if (!fs::is_regular_file(path)) return;  // It may be a pipe.
  // A job that has renamed its copy over the output no longer locks the file that was opened here.
  if (!file_->try_lock() || !file_->is_at(path)) {
    fail("Another job is writing {}. Wait for it to end, or give --output another file.", path);
  }
  real_path_ = fs::canonical(path);
  copy_path_ = real_path_.string() + ".plait-incomplete";
  recover_copy();
  resume(input, settings);
}

void BatchOutput::write(std::int64_t line_index, std::string_view record) {
  try {
    if (retries_ > 0) {
      replace(line_index, record);
    } else {
      file_->append(record);
    }
  } catch (const Error& error) {
    fail("{} It has {} records, and the same command will go on from there.", error.what(),
         format_count(records_));
  }
  count(record);
}

void BatchOutput::count(std::string_view record) {
  ++records_;
  if (is_error_record(record)) ++errors_;
}

void BatchOutput::resume(BatchInput& input, BatchSettings& settings) {
  const fs::path aside_path = real_path_.string() + ".plait-retry";
  std::error_code ignored;
  fs::remove(aside_path, ignored);
  std::optional<std::int64_t> torn_at;
  LineReader lines(path_, INT64_MAX);
  while (const std::optional<Line> record = lines.next()) {
    const bool is_json = Json::accept(record->text);
    const bool has_id = !id_of_record(record->text).empty();
    if (is_json && has_id) {
      if (!input.peek()) {
        refuse(fmt::format("it has more records than {} has requests", input.path()));
      }
      const bool is_kept = keeps(*record, *input.peek(), settings, input.path());
      if (!record->is_ended) {
        torn_at = record->offset;
      } else if (const BatchLine line = input.take(); is_kept) {
        count(record->text);
      } else {
        input.set_aside(line, aside_path);
        ++retries_;
      }
      continue;
    }
    // After records of ours, any scrap with no line end is ours too: a power cut may leave zeros.
    const std::string start = record_start(kBatchIdPrefix);
    const bool is_torn = record->text.starts_with(start) || start.starts_with(record->text) ||
                         (records_ + retries_ > 0 && !is_json && !record->is_ended);
    if (!is_torn || lines.next()) {
      refuse(fmt::format("its line {} is not a whole record of a batch job", record->number));
    }
    torn_at = record->offset;
  }
  if (const auto change = settings.idle_change(); change && retries_ == 0) {
    refuse(fmt::format("it was written with {}", *change));
  }
  if (torn_at) file_->truncate(*torn_at);
  input.rewind();
}

// An error record holds no answer, so its line may have been corrected since.
bool BatchOutput::keeps(const Line& record, const BatchLine& line, BatchSettings& settings,
                        const std::string& input_path) const {
  const std::string_view id = id_of_record(record.text);
  const bool is_for_line = id.ends_with(line.hash());
  if (is_error_record(record.text)) {
    return is_for_line && !is_well_formed(line.line, settings.defaults());
  }
  if (!is_for_line) {
    refuse(fmt::format("its line {} does not answer line {} of {}", record.number, line.line.number,
                       input_path));
  }
  if (const auto difference = settings.compare(id, record.text, line.line)) {
    refuse(fmt::format("it was written with {}", *difference));
  }
  return true;
}

void BatchOutput::refuse(std::string_view reason) const {
  fail(
      "{} is not this job's output: {}. It was left as it is. Remove it, or give --output another "
      "file.",
      path_, reason);
}

// The copy is good for as long as each of its records is the output's, or replaces an error there.
void BatchOutput::recover_copy() {
  std::error_code ignored;
  if (!fs::is_regular_file(copy_path_, ignored)) return;
  // A power cut may leave zeros in place of all that was written.
  const InputFile copy(copy_path_);
  std::byte first{};
  if (copy.size() > 0) copy.read_at(0, {&first, 1});
  LineReader copies(copy_path_, INT64_MAX);
  originals_.emplace(path_, INT64_MAX);
  std::optional<std::int64_t> torn_at;
  bool has_news = false;
  while (const auto copied = first == std::byte{'{'} ? copies.next() : std::nullopt) {
    if (!copied->is_ended || !Json::accept(copied->text)) {
      torn_at = copied->offset;
      break;
    }
    const std::optional<Line> original = originals_->next();
    const bool is_same = original && original->text == copied->text;
    if (is_same) continue;
    has_news = original && !id_of_record(original->text).empty() && is_error_record(original->text);
    if (!has_news) break;
  }
  if (!has_news) {
    originals_.reset();
    fs::remove(copy_path_, ignored);
    return;
  }
  copy_ = std::make_unique<PartialFile>(copy_path_);
  if (torn_at) copy_->truncate(*torn_at);
  finish_copy();
}

void BatchOutput::replace(std::int64_t line_index, std::string_view record) {
  if (!copy_) {
    copy_ = std::make_unique<PartialFile>(copy_path_);
    std::error_code ignored;
    fs::permissions(copy_path_, fs::status(real_path_).permissions(), ignored);
    originals_.emplace(path_, INT64_MAX);
  }
  for (; copied_ <= line_index; ++copied_) {
    const std::optional<Line> original = originals_->next();
    if (!original) fail("{} was cut short while the job ran.", path_);
    copy_->append(copied_ < line_index ? original->text + "\n" : std::string(record));
  }
  if (--retries_ == 0) finish_copy();
}

void BatchOutput::finish_copy() {
  while (const std::optional<Line> original = originals_->next()) {
    copy_->append(original->text + (original->is_ended ? "\n" : ""));
  }
  originals_.reset();
  if (!copy_->try_lock()) fail("Another job is writing {}.", copy_path_.string());
  copy_->finish_as(real_path_);
  file_ = std::move(copy_);
}

}  // namespace plait::cli
