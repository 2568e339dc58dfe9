// The device's numbers are rough, so they serve only as bounds on the tokens that it left out.
// Whatever decides between two listed tokens is worked out here, as the sampler does it.
#include "sampling/shortlist.h"

#include <algorithm>
#include <cmath>

namespace plait::sampling {
namespace {

using backend::Nomination;
using backend::Nominee;
using backend::Shortlist;

constexpr int kFewNominees = 2;
constexpr int kNomineesIfLowered = 16;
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
std::vector<Nominee> adjusted_nominees(const Shortlist& list, const Settings& settings,
                                       const History& history) {
  std::vector<Nominee> nominees(list.nominees.begin(), list.nominees.end());
  for (Nominee& nominee : nominees) {
    for (const auto& [id, bias] : settings.logit_bias) {
      if (id == nominee.token) nominee.logit += bias;
    }
    if (!settings.has_penalties()) continue;
    const auto uses = static_cast<int>(std::ranges::count(history.answer, nominee.token));
    if (uses > 0 || (settings.repetition_penalty != 1 &&
                     std::ranges::count(history.prompt, nominee.token) > 0)) {
      nominee.logit = penalized(nominee.logit, uses, settings);
    }
  }
  std::erase_if(nominees, [](const Nominee& nominee) { return !std::isfinite(nominee.logit); });
  std::ranges::sort(nominees, std::greater(), [](const Nominee& nominee) {
    return rank_of(to_level(nominee.logit), nominee.token);
  });
  return nominees;
}

// For a list by noisy score.
std::optional<TokenId> settle_unfiltered(std::span<const Nominee> nominees, float scale, float rest,
                                         const Noise& noise) {
  TokenId winner = 0;
  double best = -HUGE_VAL;
  double second = rest;
  for (const auto& [token, logit] : nominees) {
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
  FilteredDraw(const Nomination& asked, const Shortlist& list, std::span<const Nominee> nominees,
               const Settings& settings)
      : nominees_(nominees),
        settings_(settings),
        scale_(asked.scale),
        top_(nominees[0].logit),
        top_k_(settings.is_greedy() ? 1
               : settings.top_k > 0 ? settings.top_k
                                    : asked.ids),
        rest_(at_most(list.rest) - top_ * scale_) {
    while (sure_ < std::ssize(nominees) && scaled(nominees[sure_]) > rest_) ++sure_;
    if (settings.top_p < 1) bound_total_weight(list, top_k_ < asked.ids);
  }

  std::optional<TokenId> draw(const Noise& noise) const {
    if (sure_ == 0) return std::nullopt;
    TokenId winner = nominees_[0].token;
    double to_beat = noise.at(winner);
    double above = 1;
    for (int place = 1; place < top_k_; ++place) {
      if (place == sure_) {
        const bool is_all = std::isinf(rest_) && rest_ < 0;
        return is_all || is_dropped(rest_, above) ? std::optional(winner) : std::nullopt;
      }
      const double logit = scaled(nominees_[place]);
      if (is_dropped(logit, above)) break;
      if (const double score = logit + noise.at(nominees_[place].token); score > to_beat) {
        if (!is_kept(logit, above)) return std::nullopt;
        winner = nominees_[place].token;
        to_beat = score;
      }
      above += std::exp(logit);
    }
    return winner;
  }

 private:
  double scaled(const Nominee& nominee) const { return (nominee.logit - top_) * scale_; }

  double weight_of(std::span<const Nominee> nominees) const {
    double sum = 0;
    for (const Nominee& nominee : nominees) sum += std::exp(scaled(nominee));
    return sum;
  }

  // Of the tokens that top_k keeps.
  void bound_total_weight(const Shortlist& list, bool has_top_k) {
    least_weight_ = most_weight_ = weight_of(nominees_.first(std::min(top_k_, sure_)));
    if (sure_ >= top_k_) return;
    const double log_weight = list.log_weight - top_ * scale_;
    const double doubt = doubt_about(list.log_weight);
    const double lost = weight_of(list.nominees) - weight_of(nominees_);  // To bias and penalties.
    most_weight_ = std::exp(log_weight + doubt) * (1 + kWeightError) - lost;
    if (!has_top_k && !settings_.adjusts_logits()) least_weight_ = std::exp(log_weight - doubt);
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

  std::span<const Nominee> nominees_;
  const Settings& settings_;
  float scale_;
  double top_;
  int top_k_;
  double rest_;   // No token after the sure ones has a higher scaled() logit.
  int sure_ = 0;  // So many of the nominees are the row's best.
  double least_weight_ = 0;
  double most_weight_ = 0;
};

}  // namespace

std::optional<Nomination> nominate(int row, int usable_ids, const Settings& settings,
                                   const History& history) {
  if (!history.allowed.empty() || may_raise_logits(settings)) return std::nullopt;
  const int few = settings.adjusts_logits() ? kNomineesIfLowered : kFewNominees;
  if (settings.is_greedy()) return Nomination{row, usable_ids, few, 1};

  const float scale = 1 / settings.temperature;
  const bool has_top_k = settings.top_k > 0 && settings.top_k < usable_ids;
  if (has_top_k && settings.top_k <= Nomination::kMaxTokens) {
    return Nomination{row, usable_ids, std::min(settings.top_k + few, Nomination::kMaxTokens),
                      scale};
  }
  if (settings.top_p < 1 || settings.min_p > 0) {
    return Nomination{row, usable_ids, Nomination::kMaxTokens, scale};
  }
  if (has_top_k) return std::nullopt;
  return Nomination{row, usable_ids, few, scale, noise_for(settings, history).key()};
}

std::optional<TokenId> settle(const Nomination& asked, const Shortlist& list,
                              const Settings& settings, const History& history) {
  if (!std::isfinite(list.log_weight) || std::isnan(list.rest)) return std::nullopt;
  const std::vector<Nominee> nominees = adjusted_nominees(list, settings, history);
  if (nominees.empty()) return std::nullopt;
  const Noise noise = noise_for(settings, history);
  if (asked.noise_key) return settle_unfiltered(nominees, asked.scale, list.rest, noise);
  return FilteredDraw(asked, list, nominees, settings).draw(noise);
}

}  // namespace plait::sampling
