#include "engine/tools/perplexity.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/log.h"
#include "engine/load/text_processor.h"
#include "engine/load/weights.h"
#include "engine/options.h"
#include "engine/plan/planner.h"
#include "engine/ranks/ranks.h"
#include "formats/saved_logits.h"

namespace plait::engine {
namespace {

constexpr int kWindowTokens = 512;
constexpr int kWindowPages = kWindowTokens / kPageTokens;
constexpr int kFirstScoredRow = kWindowTokens / 2;

class Mean {
 public:
  void add(double value) {
    ++count_;
    sum_ += value;
    squares_ += value * value;
  }
  std::int64_t count() const { return count_; }
  Estimate estimate() const {
    const double mean = sum_ / count_;
    return {mean, std::sqrt(std::max(0.0, squares_ / count_ - mean * mean) / (count_ - 1))};
  }
  Estimate exponential() const {
    const auto [mean, error] = estimate();
    return {std::exp(mean), std::exp(mean) * error};
  }

 private:
  std::int64_t count_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

class Distribution {
 public:
  explicit Distribution(std::span<const float> logits)
      : logits_(logits), top_(std::ranges::max_element(logits) - logits.begin()) {
    double sum = 0;
    for (const float logit : logits) sum += std::exp(logit - logits[top_]);
    if (!std::isfinite(sum)) fail("The model gave logits that are NaN or infinite.");
    log_sum_ = logits[top_] + std::log(sum);
  }

  static Distribution saved(std::span<const float> logprobs) {
    Distribution result(logprobs);
    result.log_sum_ = 0;
    result.floor_ = formats::SavedLogits::kFloor;
    return result;
  }

  size_t top() const { return top_; }
  double logprob(size_t id) const { return logits_[id] - log_sum_; }

  // KL(this || other). Rows that only one has are padding.
  double divergence(const Distribution& other) const {
    double sum = 0;
    for (size_t id = 0; id < std::min(logits_.size(), other.logits_.size()); ++id) {
      if (logprob(id) > floor_) sum += std::exp(logprob(id)) * (logprob(id) - other.logprob(id));
    }
    return sum;
  }

 private:
  std::span<const float> logits_;
  size_t top_;
  double log_sum_;
  double floor_ = -HUGE_VAL;  // Tokens below it are not known.
};

// Runs one model, or two side by side, over windows. Only a slice of logits is ever held.
class Scorer {
 public:
  Scorer(const ModelSet& models, const Plan& plan, Device& device,
         const formats::SavedLogits* saved)
      : pool_(device.pool()), saved_(saved), capacity_(plan.capacity(models.served())) {
    for (const ModelSpec& model : models) {
      Runner& runner = runners_.emplace_back();
      runner.executor = device.backend().bind(
          model.program, load_and_keep_weights(model, device, Keep::calibrated),
          plan.capacity(model));
      runner.long_rope = model.program.cache.uses_long_rope(kWindowTokens);
      runner.page_tables.resize(model.program.cache.groups.size(),
                                std::vector<PageId>(kWindowPages));
      PageId first_page = 0;
      for (std::vector<PageId>& table : runner.page_tables) {
        std::iota(table.begin(), table.end(), first_page);
        first_page += kWindowPages;
      }
      PLAIT_CHECK(first_page <= plan.capacity(model).pages);
    }
  }

  void add_window(std::span<const TokenId> window) {
    // The last token is only predicted.
    for (int first = 0; first < kWindowTokens - 1; first += capacity_.step_tokens) {
      const int count = std::min(capacity_.step_tokens, kWindowTokens - 1 - first);
      const auto tokens = window.subspan(first, count);
      for (Runner& runner : runners_) {
        runner.batch = {.tokens = {tokens.begin(), tokens.end()},
                        .segments = {{first, count, runner.page_tables, backend::kLoneState,
                                      runner.long_rope}}};
        runner.executor->submit(runner.batch);
      }
      for (int row = std::max(0, kFirstScoredRow - first); row < count;
           row += capacity_.picked_rows) {
        score_rows(row, first + row,
                   window.subspan(first + row + 1, std::min(capacity_.picked_rows, count - row)));
      }
      for (Runner& runner : runners_) runner.executor->wait();
    }
    ++windows_;
  }

  PerplexityResult result() const {
    PerplexityResult result{windows_, nll_.count(), nll_.exponential()};
    if (runners_.size() > 1 || saved_ != nullptr) {
      result.against = {other_nll_.exponential(), divergence_.estimate(),
                        same_top_.estimate().value};
    }
    return result;
  }

 private:
  struct Runner {
    std::unique_ptr<backend::Executor> executor;
    std::vector<std::vector<PageId>> page_tables;
    backend::Batch batch;
    bool long_rope = false;
  };

  struct RowScore {
    double nll;  // The negative log-likelihood of the next token.
    double other_nll;
    double divergence;
    bool same_top;
  };

  void score_rows(int first_row, int first_position, std::span<const TokenId> next_tokens) {
    std::vector<int> rows(next_tokens.size());
    std::iota(rows.begin(), rows.end(), first_row);
    std::vector<backend::Rows> logits;
    for (Runner& runner : runners_) {
      runner.executor->pick(rows);
      logits.push_back(runner.executor->read(program::kLogits));
    }
    std::vector<RowScore> scores(rows.size());
    pool_.for_each(static_cast<int>(rows.size()), [&](int row, int) {
      const Distribution own(logits[0][row]);
      scores[row].nll = -own.logprob(next_tokens[row]);
      if (logits.size() == 1 && saved_ == nullptr) return;
      std::vector<float> read;
      if (saved_ != nullptr)
        read = saved_->logprobs(windows_, first_position + row - kFirstScoredRow);
      const auto other =
          saved_ != nullptr ? Distribution::saved(read) : Distribution(logits[1][row]);
      scores[row].other_nll = -other.logprob(next_tokens[row]);
      scores[row].divergence = other.divergence(own);
      scores[row].same_top = other.top() == own.top();
    });
    for (const RowScore& score : scores) {
      nll_.add(score.nll);
      other_nll_.add(score.other_nll);
      divergence_.add(score.divergence);
      same_top_.add(score.same_top ? 1 : 0);
    }
  }

  ThreadPool& pool_;
  const formats::SavedLogits* saved_;  // It may be null.
  backend::Capacity capacity_;
  std::vector<Runner> runners_;
  int windows_ = 0;
  Mean nll_;
  Mean other_nll_;
  Mean divergence_;
  Mean same_top_;
};

ModelSet read_checked_models(const EngineConfig& config, const std::string& against) {
  ModelSet models = read_scored_models(config, against);
  for (const ModelSpec& model : models) {
    if (model.embedding)
      fail("{} is an embedding model, which has no perplexity.", model.files.name());
    const int context =
        std::min({model.hparams.max_context, config.context_window_size.value_or(kWindowTokens),
                  config.max_total_sequence_length.value_or(kWindowTokens)});
    if (context < kWindowTokens) {
      fail("Perplexity is measured on windows of {} tokens, but {} has a context of {}.",
           kWindowTokens, model.files.name(), context);
    }
  }
  return models;
}

std::vector<TokenId> cut_into_windows(const ModelSet& models, const std::string& lora,
                                      std::string_view text, const formats::SavedLogits* saved,
                                      std::optional<int> max_windows) {
  const TextProcessor processor(models.served(), {.lora = lora, .generation_config = "none"});
  if (saved != nullptr &&
      (saved->window_tokens() != kWindowTokens || saved->vocabulary() != processor.vocabulary())) {
    fail(
        "--against-logits needs windows of {} tokens from a vocabulary of {}, and the file has {} "
        "from {}. Write it with `-c {}`, from the same model.",
        kWindowTokens, processor.vocabulary(), saved->window_tokens(), saved->vocabulary(),
        kWindowTokens);
  }
  std::vector<TokenId> tokens =
      saved != nullptr ? saved->tokens() : processor.tokenizer().encode(text, true);
  if (tokens.size() < kWindowTokens) {
    fail("The text has {} tokens, and perplexity needs at least {}. Use a longer one.",
         tokens.size(), kWindowTokens);
  }
  const auto windows = static_cast<int>(tokens.size() / kWindowTokens);
  tokens.resize(size_t{kWindowTokens} * std::min(windows, max_windows.value_or(windows)));
  // If the tokenizer starts texts with a BOS, one replaces the first token of every window.
  if (const auto specials = processor.tokenizer().encode("", true);
      !specials.empty() && specials[0] == tokens[0]) {
    for (size_t first = 0; first < tokens.size(); first += kWindowTokens)
      tokens[first] = specials[0];
  }
  processor.check_ids(tokens, "The text");

  if (const ModelSpec* baseline = models.find(ModelRole::baseline)) {
    const TextProcessor baseline_processor(*baseline, {.generation_config = "none"});
    if (!processor.tokenizer().same_vocabulary(baseline_processor.tokenizer())) {
      fail("--against needs a model with the same tokenizer, but those of {} and {} differ.",
           models.served().files.name(), baseline->files.name());
    }
    baseline_processor.check_ids(tokens, "The text");
  }
  return tokens;
}

}  // namespace

PerplexityResult measure_perplexity(const EngineConfig& config, std::string_view text,
                                    const PerplexitySettings& settings) {
  check_config(config);
  if (settings.chunks && *settings.chunks < 1)
    fail<UsageError>("--chunks must be at least 1, not {}.", *settings.chunks);
  ModelSet models = read_checked_models(config, settings.against);
  const auto saved = settings.against_logits.empty()
                         ? nullptr
                         : std::make_unique<formats::SavedLogits>(settings.against_logits);
  const std::vector<TokenId> tokens =
      cut_into_windows(models, config.lora, text, saved.get(), settings.chunks);

  EngineConfig sizes = config;
  if (config.speculative_mode || config.spec_draft_length > 0 ||
      !config.additional_models.empty()) {
    log::warning(
        "The options for speculation have no effect on perplexity, which samples no tokens.");
  }
  if (!config.embedding_model.empty())
    log::warning("--embedding-model has no effect on perplexity.");
  sizes.speculative_mode = SpeculativeMode::disable;
  sizes.additional_models.clear();
  sizes.context_window_size = sizes.max_total_sequence_length = kWindowTokens;
  sizes.max_num_sequence = kWindowPages;  // With fewer, sliding windows would get fewer pages.
  Device device(config, BackendFactory(), leader_local_rank(config));
  const Budget budget = lead_ranks(config, models, device, settings.against);
  Scorer scorer(models, make_plan(sizes, models, device, budget), device, saved.get());

  const size_t windows = tokens.size() / kWindowTokens;
  for (size_t window = 0; window < windows; ++window) {
    scorer.add_window(std::span(tokens).subspan(window * kWindowTokens, kWindowTokens));
    log::info("Window {} of {}: perplexity {:.4f}", window + 1, windows,
              scorer.result().perplexity.value);
  }
  return scorer.result();
}

}  // namespace plait::engine
