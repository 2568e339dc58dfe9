#include "engine/rig.h"

#include <cstdlib>
#include <random>

#include "backend/cpu/cpu_backend.h"
#include "base/log.h"
#include "engine/core.h"
#include "engine/options.h"
#include "models/forward.h"
#include "support/files.h"

namespace plait::test {
namespace {

class EditingExecutor : public backend::Executor {
 public:
  EditingExecutor(std::unique_ptr<Executor> inner, LogitEdit edit)
      : inner_(std::move(inner)), edit_(std::move(edit)) {}

  void submit(const backend::Batch& batch) override {
    tokens_ = batch.tokens;
    positions_.clear();
    for (const backend::Segment& segment : batch.segments) {
      for (int row = 0; row < segment.token_count; ++row)
        positions_.push_back(segment.first_position + row);
    }
    inner_->submit(batch);
    has_waited_ = false;
  }
  void wait() override {
    inner_->wait();
    has_waited_ = true;
  }
  void pick(std::span<const int> rows) override {
    EXPECT_FALSE(has_waited_) << "A GPU would stand idle between the layers and the lm_head.";
    inner_->pick(rows);
    const backend::Rows logits = read(program::kLogits);
    for (int place = 0; place < std::ssize(rows); ++place)
      edit_(tokens_[rows[place]], positions_[rows[place]], logits[place]);
  }
  backend::Rows read(std::string_view output) override { return inner_->read(output); }

 private:
  std::unique_ptr<Executor> inner_;
  LogitEdit edit_;
  std::vector<TokenId> tokens_;
  std::vector<int> positions_;
  bool has_waited_ = false;
};

class EditingBackend : public backend::Backend {
 public:
  EditingBackend(ThreadPool& pool, LogitEdit edit)
      : inner_(backend::make_cpu_backend(pool)), edit_(std::move(edit)) {}

  std::string description() const override { return inner_->description(); }
  backend::Footprint footprint(const program::Program& program,
                               const backend::Capacity& capacity) const override {
    return inner_->footprint(program, capacity);
  }
  std::shared_ptr<const backend::Weights> load(const program::Program& program,
                                               const program::WeightSource& source,
                                               const LoadOptions& options) override {
    return inner_->load(program, source, options);
  }
  std::unique_ptr<backend::Executor> bind(const program::Program& program,
                                          std::shared_ptr<const backend::Weights> weights,
                                          const backend::Capacity& capacity) override {
    return std::make_unique<EditingExecutor>(inner_->bind(program, std::move(weights), capacity),
                                             edit_);
  }

 private:
  std::unique_ptr<Backend> inner_;
  LogitEdit edit_;
};

template <class Item>
void append(std::vector<Item>& to, const std::vector<Item>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

}  // namespace

EngineConfig config_for(const std::string& model, const std::string& overrides) {
  log::set_level(log::Level::warning);  // Hundreds of memory plans would bury a failure.
  EngineConfig config{.model = fixture("models") / model, .device = test_device(), .threads = 1};
  if (const char* more = std::getenv("PLAIT_TEST_OVERRIDES")) engine::apply_overrides(config, more);
  engine::apply_overrides(config, overrides);
  // Adaptive drafts depend on timing, and many tests count steps.
  if (!config.speculative_mode && config.additional_models.empty()) {
    config.speculative_mode = SpeculativeMode::disable;
  }
  return config;
}

Engine engine_with(const EngineConfig& config, LogitEdit edit) {
  return engine::Core::engine_on(
      config, [&](ThreadPool& pool) { return std::make_unique<EditingBackend>(pool, edit); });
}

std::vector<TokenId> random_prompt(int length, int seed) {
  std::mt19937 random(seed);
  std::vector<TokenId> prompt(length);
  for (TokenId& token : prompt) token = static_cast<TokenId>(3 + random() % (kTokenizerSize - 3));
  return prompt;
}

void PrintTo(const Answer& answer, std::ostream* out) {
  *out << testing::PrintToString(answer.tokens);
}

void gather(const std::vector<RequestOutput>& outputs, Results& results) {
  for (const RequestOutput& output : outputs) {
    Result& result = results[output.id];
    EXPECT_FALSE(result.finished) << "an output came after the last";
    EXPECT_TRUE(output.prompt_logprobs.empty() || result.answers.empty());
    append(result.prompt_logprobs, output.prompt_logprobs);
    for (const SampleOutput& sample : output.samples) {
      result.answers.resize(std::max<size_t>(result.answers.size(), sample.index + 1));
      Answer& answer = result.answers[sample.index];
      EXPECT_FALSE(answer.finish_reason) << "a sample went on after its end";
      answer.text += sample.text;
      append(answer.tokens, sample.tokens);
      append(answer.logprobs, sample.logprobs);
      answer.finish_reason = sample.finish_reason;
      if (sample.index == 0) result.deltas.push_back(sample.text);
    }
    result.usage = output.usage;
    result.error = output.error;
    result.finished = output.finished;
  }
}

int drain(Engine& engine, Results& results) {
  int peak_pages = 0;
  while (engine.has_work()) {
    gather(engine.step(), results);
    peak_pages = std::max(peak_pages, engine.stats().kv_pages_in_use);
  }
  const EngineStats stats = engine.stats();
  EXPECT_EQ(stats.kv_pages_in_use, 0);
  EXPECT_EQ(stats.requests_running + stats.requests_waiting, 0);
  return peak_pages;
}

std::vector<Result> run_together(Engine& engine, std::vector<Request> requests) {
  for (RequestId id = 0; id < requests.size(); ++id) {
    requests[id].id = id;
    engine.add_request(std::move(requests[id]));
  }
  Results by_id;
  drain(engine, by_id);
  std::vector<Result> results;
  for (RequestId id = 0; id < requests.size(); ++id) {
    EXPECT_TRUE(by_id[id].finished);
    results.push_back(std::move(by_id[id]));
  }
  return results;
}

Result run(Engine& engine, const Request& request) { return run_together(engine, {request})[0]; }

}  // namespace plait::test
