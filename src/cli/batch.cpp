#include "cli/batch.h"

#include <condition_variable>
#include <deque>
#include <filesystem>
#include <mutex>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/progress.h"
#include "cli/batch_output.h"
#include "cli/batch_records.h"
#include "cli/request_fields.h"
#include "openai/service.h"

namespace plait::cli {
namespace {

// Lines wait in the engine so that a place is never empty, and records wait for those before them
// so that one long answer holds up no other. No new line starts while either is past its bound.
constexpr int kSpareBatchLines = 64;
constexpr size_t kMaxRunningLineBytes = 8 * kMiB;
constexpr size_t kMaxWaitingRecordBytes = 16 * kMiB;

// Which answers have finished. Any thread may add to it.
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
  BatchJob(const EngineConfig& config, const Json& defaults, BatchInput& input, BatchOutput& output)
      : defaults_(defaults),
        input_(input),
        output_(output),
        engine_(config),
        service_(engine_, config.model) {}

  void run() {
    check_defaults();
    const std::int64_t total = input_.count_lines();
    ProgressBar bar("Requests", ProgressBar::Unit::items);
    while (true) {
      bar.update(output_.records() + std::ssize(unwritten_) - running_, total);
      if (has_room() && input_.peek()) {
        start(input_.take());
      } else if (running_ > 0) {
        for (const std::int64_t place : finished_.wait_and_take()) {
          collect(unwritten_[place - output_.records()]);
        }
      } else {
        return;
      }
      write_ready_records();
    }
  }

  std::int64_t generated_tokens() const { return engine_.stats().generated_tokens; }

 private:
  struct Entry {
    RecordLabel label;
    size_t line_bytes = 0;
    std::unique_ptr<openai::Answer> answer;  // While it runs.
    std::string record;                      // After that.
  };

  // A bad flag would otherwise fail every line. The request is cancelled at once.
  void check_defaults() {
    if (defaults_.empty()) return;
    Json body = defaults_;
    body["prompt"] = Json::array({0});
    service_.start(openai::Route::completions, dump_json(body));
  }

  bool has_room() const {
    return running_ < engine_.memory_plan().max_num_sequence + kSpareBatchLines &&
           running_bytes_ < kMaxRunningLineBytes && waiting_bytes_ < kMaxWaitingRecordBytes;
  }

  void start(const BatchLine& next) {
    const std::int64_t place = output_.records() + std::ssize(unwritten_);
    Entry& entry = unwritten_.emplace_back(
        Entry{.label = {next.id, next.line.number}, .line_bytes = next.line.text.size()});
    try {
      const BatchRequest request = read_batch_request(next.line, defaults_, entry.label);
      entry.answer = service_.start(request.route, request.body,
                                    {.streaming = openai::Streaming::never,
                                     .on_ready = [this, place] { finished_.add(place); }});
      ++running_;
      running_bytes_ += entry.line_bytes;
    } catch (const Error& error) {
      hold_error(entry, error);
    }
  }

  void collect(Entry& entry) {
    --running_;
    running_bytes_ -= entry.line_bytes;
    const std::unique_ptr<openai::Answer> answer = std::move(entry.answer);
    try {
      hold(entry, answer_record(entry.label, answer->next().value()));
    } catch (const Error& error) {
      hold_error(entry, error);
    }
  }

  // If the engine has failed, the line is not at fault, and is left for a later run.
  void hold_error(Entry& entry, const Error& error) {
    if (const std::string failure = engine_.failure(); !failure.empty()) throw Error(failure);
    hold(entry, error_record(entry.label, error));
  }

  void hold(Entry& entry, std::string record) {
    waiting_bytes_ += record.size();
    entry.record = std::move(record);
  }

  void write_ready_records() {
    for (; !unwritten_.empty() && !unwritten_.front().answer; unwritten_.pop_front()) {
      output_.append(unwritten_.front().record);
      waiting_bytes_ -= unwritten_.front().record.size();
    }
  }

  const Json& defaults_;
  BatchInput& input_;
  BatchOutput& output_;
  FinishedList finished_;  // Outlives the service and the answers, which add to it.
  Engine engine_;
  openai::Service service_;
  std::deque<Entry> unwritten_;  // In the input's order.
  int running_ = 0;
  size_t running_bytes_ = 0;
  size_t waiting_bytes_ = 0;
};

// Its last part, so that a job can go on with a model that has moved.
std::string short_model_name(std::string_view model) {
  while (model.ends_with('/')) model.remove_suffix(1);
  return std::string(model.substr(model.rfind('/') + 1));
}

}  // namespace

void run_batch(const EngineConfig& config, const GenerationConfig& flags, const std::string& input,
               const std::string& output) {
  if (std::error_code absent; std::filesystem::is_regular_file(input, absent) &&
                              std::filesystem::equivalent(input, output, absent)) {
    fail<UsageError>("--output is the same file as --input. Name another.");
  }
  const Json defaults = request_fields(flags);
  BatchInput requests(input, short_model_name(config.model) + dump_json(defaults));
  BatchOutput records(output, requests);
  if (requests.peek()) {
    if (records.records() > 0)
      log::info("Going on after {} records.", format_count(records.records()));
    BatchJob job(config, defaults, requests, records);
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
