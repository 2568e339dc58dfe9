#include "cli/batch.h"

#include <condition_variable>
#include <deque>
#include <filesystem>
#include <mutex>

#include "api/service.h"
#include "base/error.h"
#include "base/heap.h"
#include "base/json.h"
#include "base/log.h"
#include "base/progress.h"
#include "cli/batch_output.h"
#include "cli/batch_records.h"
#include "cli/request_fields.h"
#include "engine/options.h"
#include "engine/plan/planner.h"

namespace plait::cli {
namespace {

// Lines wait in the engine so that a place is never empty, and records wait for those before them
// so that one long answer holds up no other. No new line starts while either is past its bound.
constexpr int kSpareBatchLines = 64;
constexpr size_t kMaxUnwrittenLineBytes = 64 * kMiB;
constexpr size_t kMaxWaitingRecordBytes = 16 * kMiB;
// Parsing a line takes this many times its size, and reading it, as its buffer grows, this many.
constexpr size_t kLineCopies = 6;
constexpr size_t kReadingCopies = 2;

// Lists the answers that have finished. Any thread may add to it.
class FinishedList {
 public:
  void add(std::int64_t place) {
    const std::lock_guard lock(mutex_);
    places_.push_back(place);
    added_.notify_one();
  }

  std::vector<std::int64_t> wait_and_take() {
    std::unique_lock lock(mutex_);
    added_.wait(lock, [&] { return !places_.empty(); });
    return std::exchange(places_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable added_;
  std::vector<std::int64_t> places_;
};

class BatchJob {
 public:
  BatchJob(const EngineConfig& config, const BatchSettings& settings, const api::MediaRules& media,
           BatchInput& input, BatchOutput& output)
      : settings_(settings),
        defaults_(settings.defaults()),
        input_(input),
        output_(output),
        engine_(config),
        service_(engine_, config.model, media),
        lines_memory_(service_.ledger(), MemoryUse::connections),
        // A line of this size could never be parsed, so the rest of it need not be kept.
        cut_bytes_(std::min<size_t>(
            kMaxBatchLineBytes,
            service_.ledger()->max_charge(MemoryUse::preparation) / kLineCopies + kKiB)) {
    input_.cut_lines_at(static_cast<std::int64_t>(cut_bytes_));
    release_large_blocks_when_freed();
  }

  void run() {
    check_defaults();
    const std::int64_t total = input_.count_lines();
    ProgressBar bar("Requests", ProgressBar::Unit::items);
    while (true) {
      bar.update(output_.records() + std::ssize(unwritten_) - running_ - postponed_, total);
      if (has_room() && read_line()) {
        add(input_.take());
      } else if (running_ > 0) {
        for (const std::int64_t place : finished_.wait_and_take()) {
          collect(unwritten_[place - written_]);
        }
      } else if (postponed_ > 0) {
        retry_first();
      } else {
        return;
      }
      write_ready_records();
    }
  }

  std::int64_t generated_tokens() const { return engine_.stats().generated_tokens; }

 private:
  struct Entry {
    std::unique_ptr<api::Answer> answer;  // It runs, and then keeps the record's memory charged.
    std::int64_t place = 0;
    RecordLabel label;
    Line line;           // It is kept in case it has to run again.
    std::string record;  // It is empty until the line is done.
    int retries = 0;
  };

  // A bad flag would otherwise fail every line. The request is cancelled at once.
  void check_defaults() {
    if (defaults_.empty()) return;
    Json body = defaults_;
    body["prompt"] = Json::array({0});
    service_.start(api::Route::completions, dump_json(body));
  }

  bool has_room() const {
    const size_t max_line_bytes =
        std::min(kMaxUnwrittenLineBytes, service_.ledger()->max_charge(MemoryUse::connections) / 4);
    const bool is_retrying =
        postponed_ > 0 || (!unwritten_.empty() && unwritten_.front().retries > 0);
    return !is_retrying && running_ < engine_.memory_plan().max_num_sequence + kSpareBatchLines &&
           line_bytes_ < max_line_bytes && waiting_bytes_ < kMaxWaitingRecordBytes;
  }

  // Gives false at the end of the input, and while running lines leave no memory to read another.
  bool read_line() {
    MemoryCharge reading(service_.ledger(), MemoryUse::preparation);
    if (!reading.try_resize(kReadingCopies * cut_bytes_) && !unwritten_.empty()) return false;
    const BatchLine* next = input_.peek();
    if (next == nullptr) return false;
    reading.shrink_to(0);
    return lines_memory_.try_resize(line_bytes_ + next->line.text.size()) || unwritten_.empty();
  }

  void add(BatchLine next) {
    line_bytes_ += next.line.text.size();
    start(unwritten_.emplace_back(
        Entry{.place = written_ + std::ssize(unwritten_),
              .label = {settings_.id_of(next), next.line.number, next.index},
              .line = std::move(next.line)}));
  }

  BatchRequest read_request(Entry& entry) const {
    MemoryCharge memory(service_.ledger(), MemoryUse::preparation);
    const WorkingMemory working(memory);
    try {
      WorkingMemory::take(kLineCopies * entry.line.text.size());
      return read_batch_request(entry.line, defaults_, entry.label);
    } catch (const MemoryShortage& shortage) {
      api::throw_as_error(shortage);
    }
  }

  void start(Entry& entry) {
    try {
      const BatchRequest request = read_request(entry);
      entry.answer =
          service_.start(request.route, request.body,
                         {.streaming = api::Streaming::never,
                          .on_ready = [this, place = entry.place] { finished_.add(place); },
                          .holds_memory = true,
                          .is_in_order = true});
      ++running_;
    } catch (const Error& error) {
      hold_error(entry, error);
    }
  }

  void collect(Entry& entry) {
    --running_;
    try {
      hold(entry, answer_record(entry.label, entry.answer->next().value()));
    } catch (const Error& error) {
      entry.answer.reset();
      hold_error(entry, error);
    }
  }

  // A line's outcome must not depend on its neighbours. So one that they left no memory for runs
  // again alone, and if it must, without even the answers that wait behind it.
  void retry_first() {
    Entry& first = unwritten_.front();
    if (++first.retries > 1) {
      for (Entry& later : unwritten_) {
        if (!later.answer) continue;
        waiting_bytes_ -= std::exchange(later.record, {}).size();
        later.answer.reset();
        ++postponed_;
      }
    }
    --postponed_;
    start(first);
  }

  // If the engine has failed, the line is not at fault, and is left for a later run.
  void hold_error(Entry& entry, const Error& error) {
    if (const std::string failure = engine_.failure(); !failure.empty()) throw Error(failure);
    if (dynamic_cast<const api::Overloaded*>(&error) != nullptr && entry.retries < 2) {
      ++postponed_;
      return;
    }
    line_bytes_ -= std::exchange(entry.line.text, {}).size();
    hold(entry, error_record(entry.label, error));
  }

  void hold(Entry& entry, std::string record) {
    waiting_bytes_ += record.size();
    entry.record = std::move(record);
  }

  void write_ready_records() {
    for (; !unwritten_.empty() && !unwritten_.front().record.empty(); unwritten_.pop_front()) {
      output_.write(unwritten_.front().label.line_index, unwritten_.front().record);
      ++written_;
      waiting_bytes_ -= unwritten_.front().record.size();
      line_bytes_ -= unwritten_.front().line.text.size();
    }
    lines_memory_.shrink_to(line_bytes_);
  }

  const BatchSettings& settings_;
  const Json& defaults_;
  BatchInput& input_;
  BatchOutput& output_;
  FinishedList finished_;  // Outlives the service and the answers, which add to it.
  Engine engine_;
  api::Service service_;
  MemoryCharge lines_memory_;  // It pays for line_bytes_.
  size_t cut_bytes_;
  std::deque<Entry> unwritten_;  // They are in the input's order.
  std::int64_t written_ = 0;     // Counts the records that this run has written.
  int running_ = 0;
  int postponed_ = 0;  // These lines have to run again.
  size_t line_bytes_ = 0;
  size_t waiting_bytes_ = 0;
};

}  // namespace

void run_batch(const EngineConfig& given, const GenerationConfig& flags,
               const api::MediaRules& media, const std::string& input, const std::string& output) {
  if (std::error_code absent; std::filesystem::is_regular_file(input, absent) &&
                              std::filesystem::equivalent(input, output, absent)) {
    fail<UsageError>("--output is the same file as --input. Name another.");
  }
  media.check();
  const Json defaults = request_fields(flags);
  BatchInput requests(input);
  engine::check_config(given);
  const EngineConfig config = engine::with_fitting_quantization(given);
  BatchSettings settings(config, defaults);
  BatchOutput records(output, requests, settings);
  if (requests.peek()) {
    if (records.records() + records.retries() > 0) {
      log::info("Resuming. Records that stay: {}. Failed lines that run again: {}.",
                format_count(records.records()), format_count(records.retries()));
    }
    BatchJob job(config, settings, media, requests, records);
    const auto start = std::chrono::steady_clock::now();
    job.run();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    log::info("Generated {} tokens in {:.1f} s.", format_count(job.generated_tokens()),
              time.count());
  }
  records.finish();
  log::write(records.errors() > 0 ? log::Level::warning : log::Level::info,
             fmt::format("{} is complete. Answers: {}. Errors: {}.", output,
                         format_count(records.records() - records.errors()),
                         format_count(records.errors())));
}

}  // namespace plait::cli
