// The device's numbers are rough, so they serve only as bounds on the tokens that it left out.
// Whatever decides between two listed tokens is worked out here, as the sampler does it.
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
constexpr double kWeightError = 1e-4;  // Relative. The sampler's exponentials are floats.

// Twice what the device may be off by.
double doubt_about(double score) { return 2e-3 + 2e-6 * std::abs(score); }
double at_most(double score) { return std::isinf(score) ? score : score + doubt_about(score); }

// A bound on a token's logit must still hold after bias and penalties.
bool may_raise_logits(const Settings& settings) {
  return settings.repetition_penalty < 1 || settings.presence_penalty < 0 ||
         settings.frequency_penalty < 0 ||
         std::ranges::any_of(settings.logit_bias, [](const auto& bias) { return bias.second > 0; });
}

// Those that are possible, with bias and penalties applied, best first.
std::vector<Candidate> adjusted_candidates(const TopK& list, const Settings& settings,
                                           const History& history) {
  std::vector<Candidate> candidates(list.candidates.begin(), list.candidates.end());
  for (Candidate& candidate : candidates) {
    for (const auto& [id, bias] : settings.logit_bias) {
      if (id == candidate.token) candidate.logit += bias;
    }
    if (!settings.has_penalties()) continue;
    const auto uses = static_cast<int>(std::ranges::count(history.answer, candidate.token));
    if (uses > 0 || (settings.repetition_penalty != 1 &&
                     std::ranges::count(history.prompt, candidate.token) > 0)) {
      candidate.logit = penalized(candidate.logit, uses, settings);
    }
  }
  std::erase_if(candidates,
                [](const Candidate& candidate) { return !std::isfinite(candidate.logit); });
  std::ranges::sort(candidates, std::greater(), [](const Candidate& candidate) {
    return rank_of(to_level(candidate.logit), candidate.token);
  });
  return candidates;
}

// For a list by noisy score.
std::optional<TokenId> settle_unfiltered(std::span<const Candidate> candidates, float scale,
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
  return best > at_most(second) ? std::optional(winner) : std::nullopt;
}

// For a list by logit. The filters keep the tokens down to some rank, which must be within it.
class FilteredDraw {
 public:
  FilteredDraw(const TopKRequest& asked, const TopK& list, std::span<const Candidate> candidates,
               const Settings& settings)
      : candidates_(candidates),
        settings_(settings),
        scale_(asked.scale),
        top_(candidates[0].logit),
        top_k_(settings.is_greedy() ? 1
               : settings.top_k > 0 ? settings.top_k
                                    : asked.ids),
        rest_(at_most(list.max_omitted) - top_ * scale_) {
    while (sure_ < std::ssize(candidates) && scaled(candidates[sure_]) > rest_) ++sure_;
    if (settings.top_p < 1) bound_total_weight(list, top_k_ < asked.ids);
  }

  std::optional<TokenId> draw(const Noise& noise) const {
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

  // Of the tokens that top_k keeps.
  void bound_total_weight(const TopK& list, bool has_top_k) {
    least_weight_ = most_weight_ = weight_of(candidates_.first(std::min(top_k_, sure_)));
    if (sure_ >= top_k_) return;
    const double log_sum_exp = list.log_sum_exp - top_ * scale_;
    const double doubt = doubt_about(list.log_sum_exp);
    const double lost =
        weight_of(list.candidates) - weight_of(candidates_);  // To bias and penalties.
    most_weight_ = std::exp(log_sum_exp + doubt) * (1 + kWeightError) - lost;
    if (!has_top_k && !settings_.adjusts_logits()) least_weight_ = std::exp(log_sum_exp - doubt);
  }

  // Near a threshold, a token is neither of these. `above` is the weight of those before it.
  bool is_kept(double logit, double above) const {
    return (settings_.min_p == 0 || logit > std::log(settings_.min_p) + min_p_doubt()) &&
           (settings_.top_p == 1 || above < settings_.top_p * least_weight_ * (1 - kWeightError));
  }
  bool is_dropped(double logit, double above) const {
    return (settings_.min_p > 0 && logit < std::log(settings_.min_p) - min_p_doubt()) ||
           (settings_.top_p < 1 && above > settings_.top_p * most_weight_ * (1 + kWeightError));
  }
  double min_p_doubt() const { return doubt_about(top_ * scale_); }

  std::span<const Candidate> candidates_;
  const Settings& settings_;
  float scale_;
  double top_;
  int top_k_;
  double rest_;   // No token after the sure ones has a higher scaled() logit.
  int sure_ = 0;  // So many of the candidates are the row's best.
  double least_weight_ = 0;
  double most_weight_ = 0;
};

}  // namespace

std::optional<TopKRequest> top_k_request(int row, int usable_ids, const Settings& settings,
                                         const History& history) {
  if (!history.allowed.empty() || may_raise_logits(settings)) return std::nullopt;
  const int few = settings.adjusts_logits() ? kCandidatesIfLowered : kFewCandidates;
  if (settings.is_greedy()) return TopKRequest{row, usable_ids, few, 1};

  const float scale = 1 / settings.temperature;
  const bool has_top_k = settings.top_k > 0 && settings.top_k < usable_ids;
  if (has_top_k && settings.top_k <= TopKRequest::kMaxK) {
    return TopKRequest{row, usable_ids, std::min(settings.top_k + few, TopKRequest::kMaxK), scale};
  }
  if (settings.top_p < 1 || settings.min_p > 0) {
    return TopKRequest{row, usable_ids, TopKRequest::kMaxK, scale};
  }
  if (has_top_k) return std::nullopt;
  return TopKRequest{row, usable_ids, few, scale, noise_for(settings, history).key()};
}

std::optional<TokenId> settle(const TopKRequest& asked, const TopK& list, const Settings& settings,
                              const History& history) {
  if (!std::isfinite(list.log_sum_exp) || std::isnan(list.max_omitted)) return std::nullopt;
  const std::vector<Candidate> candidates = adjusted_candidates(list, settings, history);
  if (candidates.empty()) return std::nullopt;
  const Noise noise = noise_for(settings, history);
  if (asked.noise_key) return settle_unfiltered(candidates, asked.scale, list.max_omitted, noise);
  return FilteredDraw(asked, list, candidates, settings).draw(noise);
}

}  // namespace plait::sampling
