#include "sampling/sampler.h"

#include <algorithm>
#include <cmath>

#include "base/math.h"
#include "sampling/truncation.h"

namespace plait::sampling {
namespace {

constexpr float kGreedyBelow = 1e-6F;  // A temperature's reciprocal must stay finite.

}  // namespace

bool Settings::has_penalties() const {
  return repetition_penalty != 1 || presence_penalty != 0 || frequency_penalty != 0;
}

bool Settings::is_greedy() const { return temperature < kGreedyBelow || top_p == 0 || top_k == 1; }

History penalty_window(const History& history, const Settings& settings) {
  const auto window = static_cast<size_t>(settings.penalty_last_n);
  const auto answer = history.answer.last(std::min(window, history.answer.size()));
  return {history.prompt.last(std::min(window - answer.size(), history.prompt.size())), answer};
}

float penalized(float logit, int answer_uses, const Settings& settings) {
  if (!std::isfinite(logit)) return logit;
  const double repetition = settings.repetition_penalty;
  double result = logit > 0 ? logit / repetition : logit * repetition;
  if (answer_uses > 0) {
    result -= settings.presence_penalty + double{settings.frequency_penalty} * answer_uses;
  }
  return keep_finite(result);
}

std::optional<TokenId> forced_token(const Settings& settings, const History& history) {
  const auto id =
      settings.thinking ? settings.thinking->forced_after(history.answer) : std::nullopt;
  if (!id || history.allowed.empty()) return id;
  const size_t word = *id / 32;
  return word < history.allowed.size() && (history.allowed[word] >> *id % 32 & 1) != 0
             ? id
             : std::nullopt;
}

Noise noise_for(const Settings& settings, const History& history) {
  return {settings.seed, history.sample,
          static_cast<int>(history.prompt.size() + history.answer.size())};
}

Sampler::Sampler(int width, int usable_ids)
    : width_(width), usable_ids_(std::min(usable_ids, width)), row_(width), uses_(width) {}

std::int64_t Sampler::memory_bytes(int width) {
  return Row::memory_bytes(width) + width * std::int64_t{sizeof(std::int32_t)};
}

std::optional<Logprobs> Sampler::sample(std::span<const float> logits, const Settings& settings,
                                        const History& history, std::optional<int> top_logprobs) {
  Logprobs result{};
  if (!load(logits, top_logprobs, result)) return std::nullopt;
  if (const auto id = forced_token(settings, history); id && *id < usable_ids_) {
    result.chosen = {*id, top_logprobs ? logprob_of(logits[*id]) : 0};
    return result;
  }
  if ((settings.adjusts_logits() || !history.allowed.empty()) && !adjust(settings, history, true)) {
    // If the model's bans leave no token, as they may under a constraint, they yield.
    Logprobs unused{};
    if (!settings.rules || !load(logits, {}, unused) || !adjust(settings, history, false)) {
      return std::nullopt;
    }
  }
  result.chosen.token = choose(settings, history);
  if (top_logprobs) result.chosen.logprob = logprob_of(logits[result.chosen.token]);
  return result;
}

std::optional<Logprobs> Sampler::score(std::span<const float> logits, TokenId token,
                                       int top_logprobs) {
  Logprobs result{};
  if (!load(logits, top_logprobs, result)) return std::nullopt;
  result.chosen = {token, logprob_of(logits[token])};
  return result;
}

bool Sampler::load(std::span<const float> logits, std::optional<int> top_logprobs,
                   Logprobs& logprobs) {
  if (!row_.load(logits)) return false;
  if (top_logprobs) {
    raw_top_ = row_.best_logit();
    raw_log_weight_ = math::log(row_.weight(kMinPossible, 1));
  }
  if (usable_ids_ < width_ && !row_.forbid_from(usable_ids_)) return false;
  if (top_logprobs > 0) {
    row_.collect(row_.cutoff_for(*top_logprobs), ranks_);
    logprobs.top.reserve(ranks_.size());
    for (const Rank rank : ranks_) {
      logprobs.top.push_back({id_of(rank), logprob_of(to_logit(level_of(rank)))});
    }
  }
  return true;
}

float Sampler::logprob_of(float logit) const {
  return static_cast<float>(std::max((logit - raw_top_) - raw_log_weight_, kMinLogprob));
}

// Returns false if no token is left.
bool Sampler::adjust(const Settings& settings, const History& history, bool with_bans) {
  add_bias(settings, history);
  penalize(settings, penalty_window(history, settings));
  if (settings.rules && with_bans) ban(*settings.rules, history);
  if (!history.allowed.empty()) row_.keep_only(history.allowed);
  return row_.refresh();
}

void Sampler::add_bias(const Settings& settings, const History& history) {
  const auto add = [&](TokenId id, float bias) {
    if (id < usable_ids_) row_.set_logit(id, row_.logit(id) + bias);
  };
  for (const auto& [id, bias] : settings.logit_bias) add(id, bias);
  if (settings.rules) settings.rules->for_each_bias(history.prompt, history.answer, add);
}

void Sampler::ban(const TokenRules& rules, const History& history) {
  const auto forbid = [&](TokenId id) {
    if (id < usable_ids_) row_.set_logit(id, to_logit(kImpossible));
  };
  std::ranges::for_each(rules.suppress_tokens, forbid);
  rules.for_each_ban(history.prompt, history.answer, forbid);
}

void Sampler::penalize(const Settings& settings, const History& history) {
  if (!settings.has_penalties()) return;
  const auto prompt =
      history.prompt.first(settings.repetition_penalty != 1 ? history.prompt.size() : 0);

  // A token's entry is 1 for being in the prompt, plus 2 for each time it is in the answer. A
  // drafter's vocabulary may be smaller than that of the history.
  for (const TokenId id : prompt) {
    if (id < usable_ids_) uses_[id] = 1;
  }
  for (const TokenId id : history.answer) {
    if (id < usable_ids_) uses_[id] += 2;
  }
  for (const auto tokens : {prompt, history.answer}) {
    for (const TokenId id : tokens) {
      if (id >= usable_ids_ || uses_[id] == 0) continue;
      const int answer_uses = std::exchange(uses_[id], 0) / 2;
      row_.set_logit(id, penalized(row_.logit(id), answer_uses, settings));
    }
  }
}

TokenId Sampler::choose(const Settings& settings, const History& history) {
  if (settings.is_greedy()) return id_of(row_.best());
  const float scale = 1 / settings.temperature;
  const bool has_top_k = settings.top_k > 0 && settings.top_k < usable_ids_;
  const Rank top_k_cutoff = has_top_k ? row_.cutoff_for(settings.top_k) : kMinPossible;

  Rank min_rank = top_k_cutoff;
  if (settings.min_p > 0) {
    const double logit = row_.best_logit() + settings.temperature * math::log(settings.min_p);
    min_rank = std::max(min_rank, min_rank_at(logit));
  }

  const Noise noise = noise_for(settings, history);
  if (settings.truncates()) {
    if (settings.top_p < 1) {
      min_rank = std::max(min_rank, top_p_cutoff(row_, top_k_cutoff, scale, settings.top_p));
    }
    return id_of(row_.sample(truncate(row_, min_rank, settings), scale, noise));
  }
  Rank winner = row_.sample(min_rank, scale, noise);
  if (settings.top_p == 1 || winner == row_.best()) return id_of(winner);

  // This is top-p (nucleus) sampling by rejection, which needs no sort. A token is in the nucleus
  // if those above it weigh less than the limit. A winner that is in it is also the winner among
  // the nucleus, and one that is not rules out all below it. That takes 1 + log(1 / top_p) rounds
  // on average.
  const double limit = settings.top_p * row_.weight(top_k_cutoff, scale);
  while (winner != row_.best() && row_.weight(winner + 1, scale) >= limit) {
    winner = row_.sample(winner + 1, scale, noise);
  }
  return id_of(winner);
}

}  // namespace plait::sampling
