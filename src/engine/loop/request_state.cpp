#include "engine/loop/request_state.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/units.h"
#include "engine/load/thinking.h"
#include "grammar/translate.h"

namespace plait::engine {
namespace {

constexpr std::int64_t kMaxBestOfBytes = 64 * kMiB;

grammar::TokenRoles roles_for(const GenerationConfig& config, const TextProcessor& processor) {
  const std::vector<TokenId>& end_ids = processor.defaults().end_ids;
  grammar::TokenRoles roles{.stops = config.stop_token_ids};
  if (!config.ignore_eos) roles.stops.insert(roles.stops.end(), end_ids.begin(), end_ids.end());
  std::ranges::sort(roles.stops);
  for (const std::string& marker : config.markers) {
    const std::optional<TokenId> id = processor.tokenizer().find(marker);
    if (id && *id < processor.usable_ids() && processor.tokenizer().is_special(*id) &&
        std::ranges::count(end_ids, *id) == 0) {
      roles.markers.push_back(*id);
    }
  }
  return roles;
}

sampling::Settings settings_for(const Request& request, const TextProcessor& processor) {
  sampling::Settings settings = processor.defaults().sampling_for(request.config);
  settings.thinking = thinking_budget_for(request, processor);
  return settings;
}

bool is_optional(const Constraint& constraint) {
  using Kind = Constraint::Kind;
  if (constraint.kind == Kind::choice) return std::ranges::any_of(constraint.parts, is_optional);
  if (constraint.kind == Kind::sequence) return std::ranges::all_of(constraint.parts, is_optional);
  return constraint.kind == Kind::repetition;
}

bool may_begin_freely(const Constraint& constraint) {
  for (const Constraint& part : constraint.parts) {
    if (may_begin_freely(part)) return true;
    if (constraint.kind != Constraint::Kind::choice && !is_optional(part)) break;
  }
  return constraint.kind == Constraint::Kind::text_without;
}

}  // namespace

RequestState::RequestState(Request request, const TextProcessor& processor,
                           std::shared_ptr<const grammar::Grammar> grammar, int adapter,
                           RequestImages images)
    : settings_(settings_for(request, processor)),
      prompt_(std::move(request.prompt)),
      images_(std::move(images)),
      roles_(roles_for(request.config, processor)),
      grammar_(std::move(grammar)),
      n_(request.config.n),
      max_tokens_(
          processor.defaults().max_tokens_for(request.config, static_cast<int>(prompt_.size()))),
      min_tokens_(request.config.min_tokens.value_or(0)),
      logprobs_(request.config.logprobs),
      prompt_logprobs_(request.config.prompt_logprobs),
      cache_salt_(std::move(request.config.cache_salt)),
      adapter_(adapter),
      client_(request.client),
      cache_breakpoints_(std::move(request.cache_breakpoints)),
      live_samples_(request.config.best_of.value_or(n_)) {
  const std::optional<Constraint>& constraint = request.config.constraint;
  if (!request.config.ignore_eos && !constraint) {
    for (const std::string& stop : processor.defaults().stop) request.config.stop.push_back(stop);
  }

  const auto after = prompt().first(request.starts_new_text ? 0 : prompt_.size());
  text::StreamDecoder decoder(processor.tokenizer(), after);
  if (constraint) {
    // The text must be the one that the grammar reads.
    if (!may_begin_freely(*constraint)) decoder.keep_leading_space();
    constraint_field_ = grammar::field_of(*constraint);
    matchers_.resize(live_samples_);
  }
  samples_.resize(live_samples_,
                  {decoder, text::StopMatcher(text::StopStrings(request.config.stop))});
  output_.id = request.id;
  usage_.prompt_tokens = static_cast<int>(prompt_.size());
}

scheduler::RequestSpec RequestState::to_schedule() const {
  scheduler::RequestSpec spec{.prompt = prompt_,
                              .sample_count = static_cast<int>(samples_.size()),
                              .max_tokens = max_tokens_.value_or(std::numeric_limits<int>::max()),
                              .score_prompt = prompt_logprobs_.has_value(),
                              .cache_salt = cache_salt_,
                              .client = client_,
                              .cache_breakpoints = cache_breakpoints_,
                              .adapter = adapter_,
                              .images = images_.runs};
  if (!has_prefilled_) return spec;
  for (const Sample& sample : samples_) {
    auto& answer = spec.answers.emplace_back();
    if (!sample.has_ended)
      answer.emplace(sample.tokens.begin(), sample.tokens.begin() + sample.length);
  }
  return spec;
}

std::span<const TokenId> RequestState::answer_with(int sample, std::span<const TokenId> drafts) {
  std::vector<TokenId>& tokens = samples_[sample].tokens;
  tokens.resize(samples_[sample].length);
  tokens.insert(tokens.end(), drafts.begin(), drafts.end());
  return tokens;
}

grammar::Matcher* RequestState::matcher(int sample) {
  if (!grammar_) return nullptr;
  if (!matchers_[sample]) {
    matchers_[sample] =
        std::make_unique<grammar::Matcher>(*mask_cache_, *grammar_, roles_, mask_allowance_.work);
  }
  return matchers_[sample].get();
}

void RequestState::release_mask(int sample) {
  if (matchers_[sample]) matchers_[sample]->release_masks();
}

void RequestState::start(Clock::time_point now) {
  if (!std::exchange(has_started_, true)) usage_.queue_seconds = seconds_since_arrival(now);
}

void RequestState::add_prompt_logprobs(Logprobs logprobs) {
  output_.prompt_logprobs.push_back(std::move(logprobs));
}

void RequestState::end_prompt(int cached_tokens, Clock::time_point now) {
  has_prefilled_ = true;
  usage_.cached_tokens = cached_tokens;
  usage_.first_token_seconds = seconds_since_arrival(now);
  if (max_tokens_ != 0) return;
  for (int sample = 0; sample < std::ssize(samples_); ++sample)
    end_sample(sample, FinishReason::length);
}

bool RequestState::add_token(int index, Logprobs sampled, bool is_last, Clock::time_point now) {
  const TokenId token = sampled.chosen.token;
  Sample& sample = samples_[index];
  answer_with(index, {&token, 1});
  count_token(sample, now);
  failed_steps_ = 0;
  sample.logprob_sum += sampled.chosen.logprob;

  SampleOutput& output = output_of(index);
  output.tokens.push_back(token);
  output_bytes_ += sizeof(token);
  if (logprobs_) {
    output_bytes_ += std::int64_t{sizeof(sampled)} +
                     std::ssize(sampled.top) * std::int64_t{sizeof(TokenLogprob)};
    output.logprobs.push_back(std::move(sampled));
  }

  const auto stops_after = [&](std::string_view decoded) {
    const auto [text, stopped] = sample.stops.push(decoded, sample.length > min_tokens_);
    output.text += text;
    output_bytes_ += std::ssize(text);
    return stopped;
  };
  const bool is_stop_token = std::ranges::binary_search(roles_.stops, token);
  const bool is_marker = std::ranges::count(roles_.markers, token) > 0;
  bool stopped = !is_stop_token && stops_after(is_marker ? sample.decoder.push_shown(token)
                                                         : sample.decoder.push(token));
  const bool is_complete = grammar_ && !is_stop_token && matcher(index)->advance(token);
  if (!stopped && !is_stop_token && !is_complete && !is_last) return false;

  stopped = stopped || stops_after(sample.decoder.finish());
  if (!stopped) output.text += sample.stops.finish();
  if (!is_stop_token) output.stop_string = sample.stops.match();
  end_sample(index, is_stop_token ? FinishReason::stop_token
                    : stopped     ? FinishReason::stop_string
                    : is_complete ? FinishReason::complete
                                  : FinishReason::length);
  return true;
}

bool RequestState::fail_if_too_large() {
  if (finished() || !picks_best() || output_bytes_ <= kMaxBestOfBytes) return false;
  fail(fmt::format("The {} samples of best_of are kept until all have ended, and have passed the "
                   "limit of {}. Lower best_of, max_tokens or logprobs.",
                   samples_.size(), format_bytes(kMaxBestOfBytes)),
       "best_of");
  return true;
}

void RequestState::fail(std::string error, std::string field) {
  if (picks_best()) output_.samples.clear();
  output_.error = std::move(error);
  output_.error_field = std::move(field);
  output_.finished = true;
}

void RequestState::fail_on_constraint(std::string_view reason) {
  fail(fmt::format("{}: {}", constraint_field_, reason), constraint_field_);
}

int RequestState::note_failed_step() {
  if (!has_prefilled_) output_.prompt_logprobs.clear();  // The prompt is scored from its start.
  return ++failed_steps_;
}

RequestOutput RequestState::take_output() {
  if (finished()) output_.usage = usage_;
  return std::exchange(output_, {.id = id(), .finished = finished()});
}

double RequestState::seconds_since_arrival(Clock::time_point now) const {
  return std::chrono::duration<double>(now - arrival_).count();
}

SampleOutput& RequestState::output_of(int sample) {
  std::vector<SampleOutput>& outputs = output_.samples;
  if (picks_best()) {
    outputs.resize(samples_.size());
    outputs[sample].index = sample;
    return outputs[sample];
  }
  // One sample's tokens of a step come together.
  if (outputs.empty() || outputs.back().index != sample) outputs.push_back({.index = sample});
  return outputs.back();
}

void RequestState::count_token(Sample& sample, Clock::time_point now) {
  if (sample.length > 0) {
    gap_time_ += now - sample.last_token_time;
    ++gaps_;
    usage_.seconds_per_token = std::chrono::duration<double>(gap_time_).count() / gaps_;
  }
  sample.last_token_time = now;
  ++sample.length;
  ++usage_.completion_tokens;
}

void RequestState::end_sample(int sample, FinishReason reason) {
  output_of(sample).finish_reason = reason;
  samples_[sample].tokens = std::vector<TokenId>();
  samples_[sample].has_ended = true;
  if (grammar_) matchers_[sample].reset();
  if (--live_samples_ > 0) return;
  if (picks_best()) keep_best();
  output_.finished = true;
}

void RequestState::keep_best() {
  std::ranges::stable_sort(output_.samples, std::greater(), [&](const SampleOutput& output) {
    const Sample& sample = samples_[output.index];
    return sample.logprob_sum / std::max(sample.length, 1);
  });
  output_.samples.resize(n_);
  for (int index = 0; index < n_; ++index) output_.samples[index].index = index;
}

}  // namespace plait::engine
