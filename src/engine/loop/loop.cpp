#include "engine/loop/loop.h"

#include <algorithm>
#include <map>

#include "base/log.h"
#include "engine/load/drafting.h"
#include "engine/load/weights.h"
#include "engine/loop/failed_step.h"
#include "engine/options.h"
#include "speculation/suffix_drafter.h"

namespace plait::engine {
namespace {

// A head that was trained with its model need not prove itself before its first drafts.
constexpr double kMtpUntriedRate = 0.6;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace

Loop::Loop(const EngineConfig& config, const ModelSet& models, const Plan& plan,
           const TextProcessor& processor, Device& device)
    : capacity_(plan.capacity(models.served())),
      layout_(models.served().program.cache),
      limits_{.step_tokens = plan.memory.prefill_chunk_size,
              .max_sequences = plan.memory.max_num_sequence,
              .context_tokens = plan.memory.context_window_size,
              .pages = capacity_.pages,
              .prefix_cache = config.prefix_cache_mode == PrefixCacheMode::radix,
              .states = capacity_.states,
              .branches = plan.branches,
              .on_end =
                  [this](const scheduler::Sequence& sequence) {
                    if (speculator_) speculator_->note_end(sequence);
                  },
              .image_rows = plan.image_rows,
              .min_step = plan.min_step},
      reader_(device.pool(), plan.samplers, processor.vocabulary(), processor.usable_ids()),
      masker_(processor.usable_ids(), limits_.max_sequences, [this](scheduler::RequestId request) {
        const auto found = requests_.find(request);
        return found == requests_.end() ? nullptr : found->second.get();
      }) {
  check_drafter_matches(models, processor);
  std::optional<kv::EntryFolder> folder;  // A bad one must not wait for the weights to show.
  if (capacity_.saves_pages) folder = open_prefix_folder(config);
  const auto weights = load_and_keep_weights(models.served(), device, Keep::always);
  executor_ = device.backend().bind(models.served().program, weights, capacity_);
  executor_->warm_up();
  auto drafter = make_drafter(config, models, plan, processor, device, weights);
  if (models.served().vision) load_tower(models.served(), device);
  if (folder) {
    PageStore store(std::move(*folder), config, models, capacity_, device.backend(), *executor_,
                    drafter ? drafter->features() : nullptr);
    if (images_) images_->keep_tails_in(store.folder(), store.image_identity());
    disk_cache_.emplace(std::move(store), limits_.context_tokens);
    limits_.on_prefix = [this](const kv::PrefixKey& key, std::span<const TokenId> tokens) {
      if (disk_cache_) disk_cache_->note(key, tokens);
    };
  }
  scheduler_.emplace(layout_, limits_);
  start_speculating(config, plan, std::move(drafter));
}

void Loop::load_tower(const ModelSpec& model, Device& device) {
  ImagePipeline::Requests requests{
      .image_of = [this](const scheduler::ImageJob& job) -> const RequestImage& {
        return state_of(job.request).image(job.image);
      },
      .fail =
          [this](scheduler::RequestId request, std::string error, std::string field) {
            state_of(request).fail(std::move(error), std::move(field));
            touched_.push_back(request);
          }};
  images_.emplace(model, device, std::move(requests));
}

// A drafter without weights stands in front of any other.
void Loop::start_speculating(const EngineConfig& config, const Plan& plan,
                             std::unique_ptr<speculation::Drafter> drafter) {
  if (config.speculative_mode == SpeculativeMode::disable) return;
  branch_answers_.resize(plan.branches);
  const speculation::Speculator::Options options{
      .fixed_length = config.spec_draft_length,
      .slots = limits_.max_sequences,
      .step_tokens = limits_.step_tokens,
      .settings_of = [this](scheduler::RequestId request) -> const sampling::Settings& {
        return state_of(request).settings();
      },
      .now_seconds = [epoch = Clock::now()] { return seconds_since(epoch); },
      .matcher_of =
          [this](scheduler::SampleId sample) {
            return state_of(sample.request).matcher(sample.index);
          },
      .stops_of = [this](scheduler::RequestId request) { return state_of(request).stop_tokens(); },
      .tree_width = plan.tree_width,
      .branches = plan.branches,
      .steps_can_queue = executor_->can_queue()};
  if (drafter) {
    speculation::Speculator::Options own = options;
    if (drafts_by_ngram(config)) {  // Then it is the model's MTP head.
      own.untried_rate = kMtpUntriedRate;
      own.may_rest = executor_->can_queue();
    }
    speculator_ = std::make_unique<speculation::Speculator>(std::move(drafter), own);
  }
  auto front = drafts_by_ngram(config)
                   ? speculation::make_suffix_drafter(
                         {limits_.max_sequences, plan.memory.kv_cache_tokens, limits_.prefix_cache})
                   : speculation::make_grammar_drafter(limits_.max_sequences);
  speculator_ =
      std::make_unique<speculation::Speculator>(std::move(front), options, std::move(speculator_));
}

Loop::~Loop() {
  try {
    if (disk_cache_) disk_cache_->flush(*scheduler_);
  } catch (const std::exception& fault) {
    log::warning("The last prefixes were not saved to disk. {}", fault.what());
  }
}

void Loop::add(std::unique_ptr<RequestState> state) {
  const scheduler::RequestId request = scheduler_->add(state->to_schedule());
  scheduled_as_[state->id()] = request;
  requests_[request] = std::move(state);
  masker_.add(request, *scheduler_);
}

void Loop::abort(RequestId id) {
  const auto entry = scheduled_as_.extract(id);
  if (!entry) return;
  scheduler_->cancel(entry.mapped());
  requests_.erase(entry.mapped());
}

std::vector<RequestOutput> Loop::step(const std::shared_ptr<MemoryLedger>& ledger) {
  try {
    if (disk_cache_) disk_cache_->advance(*scheduler_, last_step_seconds_);
    if (images_) images_->advance(*scheduler_, ledger);
    if (!scheduler_->idle()) run_step();
  } catch (const EngineFailure&) {
    disk_cache_.reset();  // The pages are in doubt.
    throw;
  } catch (const std::exception& fault) {
    return restart_after(fault);
  }
  return take_outputs();
}

void Loop::run_step() {
  masker_.prepare(*scheduler_, last_step_seconds_);
  if (speculator_) speculator_->offer_drafts(*scheduler_);
  const Clock::time_point start = Clock::now();
  const scheduler::Step& step = scheduler_->plan();
  for (const scheduler::RequestId request : step.started) state_of(request).start(start);
  if (step.batch.tokens.empty()) return scheduler_->complete(0);  // All sit it out.
  if (!step.was_queued) executor_->submit(step.batch);
  list_logits_rows(step);
  masker_.apply(step, logits_rows_);
  if (speculator_) speculator_->observe(step.batch, *executor_);
  const bool queues = executor_->can_queue() && (!speculator_ || speculator_->lets_steps_queue());
  if (const backend::Batch* next = queues ? scheduler_->plan_next() : nullptr) {
    scheduler_->note_drawn(
        reader_.read_and_submit(*executor_, capacity_.picked_rows, logits_rows_, *next));
  } else {
    reader_.read(*executor_, capacity_.picked_rows, logits_rows_);
    executor_->wait();
  }
  commit(step);
  const double seconds = seconds_since(start);
  last_step_seconds_ = seconds;
  scheduler_->complete(seconds);
  if (speculator_) speculator_->learn(*scheduler_, step, seconds);
}

void Loop::list_logits_rows(const scheduler::Step& step) {
  logits_rows_.clear();
  for (const scheduler::ScoreRows& score : step.scores) {
    const RequestState& scored = state_of(score.request);
    for (int offset = 0; offset < score.count; ++offset) {
      logits_rows_.push_back({.row = score.first_row + offset,
                              .top_logprobs = scored.top_prompt_logprobs(),
                              .known_token = scored.prompt()[score.first_position + offset]});
    }
  }
  // Every row is sampled from as if the drafts before it were right, so that all can go in
  // parallel.
  auto branch_answer = branch_answers_.begin();
  std::span<const TokenId> committed;
  for (const scheduler::SampleRows& sampled : step.samples) {
    RequestState& owner = state_of(sampled.sample.request);
    const std::span<const TokenId> drafts = step.drafts_of(sampled);
    std::span<const TokenId> answer;
    if (sampled.lead == 0) {
      answer = owner.answer_with(sampled.sample.index, drafts);
      committed = answer.first(answer.size() - drafts.size());
    } else {
      branch_answer->assign(committed.begin(), committed.end());
      branch_answer->insert(branch_answer->end(), drafts.begin(), drafts.end());
      answer = *branch_answer++;
    }
    for (int offset = 0; offset <= sampled.draft_count; ++offset) {
      const auto before = answer.first(answer.size() - sampled.draft_count + offset);
      logits_rows_.push_back({.row = sampled.row + offset,
                              .top_logprobs = owner.top_logprobs(),
                              .settings = &owner.settings(),
                              .history = {owner.prompt(), before, sampled.sample.index}});
    }
  }
}

void Loop::commit(const scheduler::Step& step) {
  const Clock::time_point now = Clock::now();
  std::span<LogitsRow> logits_rows = logits_rows_;
  for (const scheduler::ScoreRows& score : step.scores) {
    for (LogitsRow& row : logits_rows.first(score.count)) {
      if (!row.result) {
        fail_on_bad_logits(score.request);
        break;
      }
      state_of(score.request).add_prompt_logprobs(std::move(*row.result));
    }
    logits_rows = logits_rows.subspan(score.count);
  }
  for (const scheduler::Prefilled& prefilled : step.prefilled) {
    if (state_of(prefilled.request).finished()) continue;
    state_of(prefilled.request).end_prompt(prefilled.cached_tokens, now);
    touched_.push_back(prefilled.request);
  }
  for (const scheduler::SampleRows& sampled : step.samples) {
    try {
      commit_sample(sampled, logits_rows.first(sampled.draft_count + 1), now);
    } catch (const std::exception& fault) {
      // The request may be half updated, so it cannot be resumed. No other request is affected.
      state_of(sampled.sample.request).fail(failed_step_error(fault));
      scheduler_->cancel(sampled.sample.request);
    }
    logits_rows = logits_rows.subspan(sampled.draft_count + 1);
  }
}

void Loop::commit_sample(const scheduler::SampleRows& sampled, std::span<LogitsRow> logits_rows,
                         Clock::time_point now) {
  RequestState& owner = state_of(sampled.sample.request);
  if (owner.finished()) return;  // Another of its rows has failed or ended it.
  if (!scheduler_->is_due(sampled)) return;
  touched_.push_back(sampled.sample.request);
  if (owner.fail_if_too_large()) return scheduler_->cancel(sampled.sample.request);
  for (LogitsRow& row : logits_rows) {
    if (!row.result) return fail_to_sample(sampled.sample, row);
    const scheduler::Outcome outcome = scheduler_->commit(sampled.sample, row.result->chosen.token);
    const bool is_last = outcome == scheduler::Outcome::length;
    if (owner.add_token(sampled.sample.index, std::move(*row.result), is_last, now)) {
      return scheduler_->finish(sampled.sample);
    }
    if (outcome != scheduler::Outcome::next_row) return;
  }
}

void Loop::fail_to_sample(scheduler::SampleId sample, const LogitsRow& row) {
  const auto mask = row.history.allowed;
  if (mask.empty() || std::ranges::any_of(mask, std::identity()))
    return fail_on_bad_logits(sample.request);
  RequestState& stuck = state_of(sample.request);
  const std::string_view fault = stuck.matcher(sample.index)->fault();
  stuck.fail_on_constraint(fault.empty() ? "The model has no token with which to go on." : fault);
  scheduler_->cancel(sample.request);
}

void Loop::fail_on_bad_logits(scheduler::RequestId request) {
  state_of(request).fail(
      "The model gave logits that are NaN or infinite. Its weights may be damaged, or its values "
      "may be too large for 16 bits, which --quantization f32 would cure.");
  scheduler_->cancel(request);
  touched_.push_back(request);
}

// The prefix cache counts on pages that the failed step never wrote, so the scheduler is replaced.
// Requests resume from the tokens that they have, as after a preemption, and their answers do not
// change. A fault that recurs ends the requests that have started, or all of them if none has.
std::vector<RequestOutput> Loop::restart_after(const std::exception& fault) {
  const bool any_started =
      std::ranges::any_of(requests_, [](const auto& entry) { return entry.second->has_started(); });
  int ended = 0;
  for (const auto& [request, state] : requests_) {
    if (any_started && !state->has_started()) continue;
    touched_.push_back(request);
    if (state->finished() || state->note_failed_step() < kMaxFailedSteps) continue;
    state->fail(failed_step_error(fault));
    ++ended;
  }
  log::error(
      "A step failed: {}. Requests resume from their tokens, but for {} that failed {} times.",
      fault.what(), ended, kMaxFailedSteps);
  std::vector<RequestOutput> outputs = take_outputs();
  before_restart_ = stats();
  scheduler_.emplace(layout_, limits_);
  masker_.forget_requests();
  if (disk_cache_) disk_cache_->forget_sequences();
  if (speculator_) speculator_->follow_slots(*scheduler_);

  std::map<scheduler::RequestId, std::unique_ptr<RequestState>> oldest_first;
  for (auto& [request, waiting] : requests_) oldest_first[request] = std::move(waiting);
  requests_.clear();
  for (auto& entry : oldest_first) add(std::move(entry.second));
  return outputs;
}

std::vector<RequestOutput> Loop::take_outputs() {
  std::vector<RequestOutput> outputs;
  outputs.reserve(std::min(touched_.size(), requests_.size()));
  for (const scheduler::RequestId request : touched_) {
    const auto entry = requests_.find(request);
    if (entry == requests_.end() || !entry->second->has_output()) continue;
    outputs.push_back(entry->second->take_output());
    if (outputs.back().finished) {
      scheduled_as_.erase(outputs.back().id);
      requests_.erase(entry);
    }
  }
  touched_.clear();
  return outputs;
}

EngineStats Loop::stats() const {
  const scheduler::Counters counters = scheduler_->counters();
  EngineStats stats = before_restart_;
  stats.requests_running = counters.requests_running;
  stats.requests_waiting = counters.requests_waiting;
  stats.kv_pages = capacity_.pages;
  stats.kv_pages_in_use = counters.pages_in_use;
  stats.preemptions += counters.preemptions;
  stats.prompt_tokens += counters.prompt_tokens;
  stats.cached_prompt_tokens += counters.cached_tokens;
  stats.generated_tokens += counters.generated_tokens;
  stats.draft_tokens += counters.draft_tokens;
  stats.draft_tokens_accepted += counters.accepted_draft_tokens;
  stats.prompt_images += counters.prompt_images;
  if (images_) images_->add_to(stats);
  return stats;
}

}  // namespace plait::engine
