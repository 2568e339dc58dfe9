// Exact sampling from a device's top-k candidates. Copying a whole row of logits from a GPU is
// slow, so the GPU returns a few candidates, the best score that it left out, and the row's
// log-sum-exp. The host then runs the Gumbel-max trick on the candidates alone, and accepts the
// winner only if it can prove that the whole row has the same one:
//
// - With no filter, the GPU ranks tokens by logit plus noise. The winner stands if it beats the
//   best omitted score.
// - With top-k, top-p or min-p, the GPU ranks them by logit. The winner stands if the filters'
//   cutoff lies within the list, and the winner is clearly above it.
//
// The GPU's arithmetic is approximate, so its numbers serve only as bounds, with a margin. Bias,
// penalties and bans may only lower logits, which keeps those bounds valid. Whenever the proof
// fails, the caller reads the row, so the token never depends on which path was taken.
#include "sampling/device_top_k.h"

#include <algorithm>
#include <cmath>

namespace plait::sampling {
namespace {

using backend::Candidate;
using backend::TopK;
using backend::TopKRequest;

constexpr int kFewCandidates = 2;
constexpr int kCandidatesIfLowered = 16;
constexpr int kSpareTopLogprobs = 4;
constexpr double kWeightError =
    1e-4;  // It is relative, and covers the sampler's float exponentials.

// The margin is twice the error that a device is allowed.
double margin_for(double score) { return 2e-3 + 2e-6 * std::abs(score); }
double upper_bound_of(double score) {
  return std::isinf(score) ? score : score + margin_for(score);
}

// A bound on a token's logit must still hold after bias and penalties.
bool may_raise_logits(const Settings& settings) {
  const auto is_positive = [](const auto& bias) { return bias.second > 0; };
  return settings.repetition_penalty < 1 || settings.presence_penalty < 0 ||
         settings.frequency_penalty < 0 || std::ranges::any_of(settings.logit_bias, is_positive) ||
         (settings.rules && std::ranges::any_of(settings.rules->sequence_bias, is_positive));
}

void apply_bans(const TokenRules& rules, const History& history,
                std::vector<Candidate>& candidates) {
  std::erase_if(candidates, [&](const Candidate& candidate) {
    return std::ranges::binary_search(rules.suppress_tokens, candidate.token);
  });
  rules.for_each_ban(history.prompt, history.answer, [&](TokenId id) {
    std::erase_if(candidates, [&](const Candidate& candidate) { return candidate.token == id; });
  });
}

void sort_possible(std::vector<Candidate>& candidates) {
  std::erase_if(candidates,
                [](const Candidate& candidate) { return !std::isfinite(candidate.logit); });
  std::ranges::sort(candidates, std::greater(), [](const Candidate& candidate) {
    return rank_of(to_level(candidate.logit), candidate.token);
  });
}

// Applies bias, penalties and bans as Sampler does, and returns the possible candidates, best
// first.
std::vector<Candidate> adjusted_candidates(const TopK& list, const Settings& settings,
                                           const History& history) {
  std::vector<Candidate> candidates(list.candidates.begin(), list.candidates.end());
  const auto add_bias = [&](TokenId id, float bias) {
    const auto found = std::ranges::find(candidates, id, &Candidate::token);
    if (found != candidates.end()) found->logit += bias;
  };
  for (const auto& [id, bias] : settings.logit_bias) add_bias(id, bias);
  if (settings.rules) {
    settings.rules->for_each_bias(history.prompt, history.answer, add_bias);
    apply_bans(*settings.rules, history, candidates);
  }
  const History window = penalty_window(history, settings);
  for (Candidate& candidate : candidates) {
    if (!settings.has_penalties()) break;
    const auto uses = static_cast<int>(std::ranges::count(window.answer, candidate.token));
    if (uses > 0 || (settings.repetition_penalty != 1 &&
                     std::ranges::count(window.prompt, candidate.token) > 0)) {
      candidate.logit = penalized(candidate.logit, uses, settings);
    }
  }
  sort_possible(candidates);
  return candidates;
}

// Samples from a list that is ranked by logit plus noise.
std::optional<TokenId> sample_unfiltered(std::span<const Candidate> candidates, float scale,
                                         float rest, const Noise& noise) {
  TokenId winner = 0;
  double best = -HUGE_VAL;
  double second = rest;
  for (const auto& [token, logit] : candidates) {
    const double score = double{logit} * scale + noise.at(token);
    second = std::max(second, std::min(score, best));
    if (score > best) winner = token;
    best = std::max(best, score);
  }
  return best > upper_bound_of(second) ? std::optional(winner) : std::nullopt;
}

// Samples from a list that is ranked by logit. The filters keep the tokens down to some rank, which
// must be within it.
class FilteredSampler {
 public:
  FilteredSampler(const TopKRequest& asked, const TopK& list, std::span<const Candidate> candidates,
                  const Settings& settings)
      : candidates_(candidates),
        settings_(settings),
        scale_(asked.scale),
        top_(candidates[0].logit),
        top_k_(settings.is_greedy() ? 1
               : settings.top_k > 0 ? settings.top_k
                                    : asked.ids),
        rest_(upper_bound_of(list.max_omitted) - top_ * scale_) {
    while (sure_ < std::ssize(candidates) && scaled(candidates[sure_]) > rest_) ++sure_;
    if (settings.top_p < 1) bound_total_weight(list, top_k_ < asked.ids);
  }

  std::optional<TokenId> sample(const Noise& noise) const {
    if (sure_ == 0) return std::nullopt;
    TokenId winner = candidates_[0].token;
    double to_beat = noise.at(winner);
    double above = 1;
    for (int place = 1; place < top_k_; ++place) {
      if (place == sure_) {
        const bool is_all = std::isinf(rest_) && rest_ < 0;
        return is_all || is_dropped(rest_, above) ? std::optional(winner) : std::nullopt;
      }
      const double logit = scaled(candidates_[place]);
      if (is_dropped(logit, above)) break;
      if (const double score = logit + noise.at(candidates_[place].token); score > to_beat) {
        if (!is_kept(logit, above)) return std::nullopt;
        winner = candidates_[place].token;
        to_beat = score;
      }
      above += std::exp(logit);
    }
    return winner;
  }

 private:
  double scaled(const Candidate& candidate) const { return (candidate.logit - top_) * scale_; }

  double weight_of(std::span<const Candidate> candidates) const {
    double sum = 0;
    for (const Candidate& candidate : candidates) sum += std::exp(scaled(candidate));
    return sum;
  }

  // Bounds the total weight of the tokens that top_k keeps, of which top_p is a fraction.
  void bound_total_weight(const TopK& list, bool has_top_k) {
    min_weight_ = max_weight_ = weight_of(candidates_.first(std::min(top_k_, sure_)));
    if (sure_ >= top_k_) return;
    const double log_sum_exp = list.log_sum_exp - top_ * scale_;
    const double margin = margin_for(list.log_sum_exp);
    const double lost =
        weight_of(list.candidates) - weight_of(candidates_);  // Penalties took this much.
    max_weight_ = std::exp(log_sum_exp + margin) * (1 + kWeightError) - lost;
    if (!has_top_k && !settings_.adjusts_logits()) min_weight_ = std::exp(log_sum_exp - margin);
  }

  // Near a threshold, a token is neither of these. `above` is the weight of those before it.
  bool is_kept(double logit, double above) const {
    return (settings_.min_p == 0 || logit > std::log(settings_.min_p) + min_p_margin()) &&
           (settings_.top_p == 1 || above < settings_.top_p * min_weight_ * (1 - kWeightError));
  }
  bool is_dropped(double logit, double above) const {
    return (settings_.min_p > 0 && logit < std::log(settings_.min_p) - min_p_margin()) ||
           (settings_.top_p < 1 && above > settings_.top_p * max_weight_ * (1 + kWeightError));
  }
  double min_p_margin() const { return margin_for(top_ * scale_); }

  std::span<const Candidate> candidates_;
  const Settings& settings_;
  float scale_;
  double top_;
  int top_k_;
  double rest_;   // No token after the sure ones has a higher scaled() logit.
  int sure_ = 0;  // This many of the candidates are surely the row's best.
  double min_weight_ = 0;
  double max_weight_ = 0;
};

}  // namespace

std::optional<TopKRequest> top_k_request(int row, int usable_ids, const Settings& settings,
                                         const History& history) {
  if (may_raise_logits(settings) || forced_token(settings, history)) return std::nullopt;
  const int few = settings.adjusts_logits() ? kCandidatesIfLowered : kFewCandidates;
  TopKRequest request{
      .row = row, .ids = usable_ids, .count = few, .scale = 1, .allowed = history.allowed};
  if (settings.is_greedy()) return request;

  if (settings.truncates()) return std::nullopt;
  request.scale = 1 / settings.temperature;
  const std::uint64_t key = noise_for(settings, history).key();
  const bool has_top_k = settings.top_k > 0 && settings.top_k < usable_ids;
  if (has_top_k && settings.top_k <= TopKRequest::kMaxK) {
    request.count = std::min(settings.top_k + few, TopKRequest::kMaxK);
  } else if (settings.top_p < 1 || settings.min_p > 0) {
    request.count = TopKRequest::kMaxK;
  } else {
    request.noise_key = key;
    return has_top_k ? std::nullopt : std::optional(request);
  }
  request.draw = {has_top_k ? settings.top_k : 0, settings.top_p, settings.min_p, key};
  return request;
}

std::optional<TokenId> sample_from_top_k(const TopKRequest& asked, const TopK& list,
                                         const Settings& settings, const History& history) {
  if (!std::isfinite(list.log_sum_exp) || std::isnan(list.max_omitted)) return std::nullopt;
  const std::vector<Candidate> candidates = adjusted_candidates(list, settings, history);
  if (candidates.empty()) return std::nullopt;
  const Noise noise = noise_for(settings, history);
  if (asked.noise_key) return sample_unfiltered(candidates, asked.scale, list.max_omitted, noise);
  return FilteredSampler(asked, list, candidates, settings).sample(noise);
}

bool can_draw(const Settings& settings) {
  return !settings.has_penalties() && settings.logit_bias.empty();
}

TopKRequest logprobs_request(int row, int width, int top, TokenId token) {
  const int count = top == 0 ? 0 : std::min(top + kSpareTopLogprobs, TopKRequest::kMaxK);
  return {.row = row, .ids = width, .count = count, .scale = 1, .token = token};
}

float logprob_from(float logit, double log_sum_exp) {
  return static_cast<float>(std::clamp(logit - log_sum_exp, kMinLogprob, 0.0));
}

std::optional<std::vector<TokenLogprob>> top_logprobs_from(const TopK& list, int top,
                                                           int usable_ids) {
  if (!std::isfinite(list.log_sum_exp)) return std::nullopt;
  std::vector<Candidate> candidates(list.candidates.begin(), list.candidates.end());
  std::erase_if(candidates, [&](const Candidate& each) { return each.token >= usable_ids; });
  sort_possible(candidates);
  std::vector<TokenLogprob> listed;
  for (const auto& [token, logit] : candidates) {
    if (std::ssize(listed) == top || !(logit > upper_bound_of(list.max_omitted))) break;
    listed.push_back({token, logprob_from(logit, list.log_sum_exp)});
  }
  return std::ssize(listed) == top ? std::optional(std::move(listed)) : std::nullopt;
}

}  // namespace plait::sampling
