// From a row of logits to a token and its logprobs.
#pragma once
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "plait/request.h"
#include "sampling/row.h"
#include "sampling/thinking_budget.h"
#include "sampling/token_rules.h"

namespace plait::sampling {

// A request's settings, already checked, in the order in which they apply. Defaults do nothing.
struct Settings {
  std::vector<std::pair<TokenId, float>> logit_bias;
  float repetition_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  float temperature = 1;
  int top_k = 0;
  float top_p = 1;
  float min_p = 0;
  std::uint64_t seed = 0;

  // A model's files set these, and min_tokens adds a rule. The rules apply with logit_bias, and the
  // filters last.
  std::shared_ptr<const TokenRules> rules;
  int penalty_last_n = std::numeric_limits<int>::max();  // Penalties see only this many tokens.
  float typical_p = 1;
  float epsilon_cutoff = 0;
  float eta_cutoff = 0;

  std::shared_ptr<const ThinkingBudget>
      thinking;  // A token that it forces overrides all the above.

  bool has_penalties() const;
  bool adjusts_logits() const { return !logit_bias.empty() || has_penalties() || rules; }
  bool truncates() const { return typical_p < 1 || epsilon_cutoff > 0 || eta_cutoff > 0; }
  bool is_greedy() const;
};

// What comes before the token to be chosen. To choose after drafts, put them at the answer's end.
struct History {
  std::span<const TokenId> prompt;
  std::span<const TokenId> answer;
  int sample = 0;
  // Unless it is empty, only tokens whose bit is set may follow: bit id % 32 of word id / 32.
  std::span<const std::uint32_t> allowed;
};

// Returns the part of a history that the penalties see.
History penalty_window(const History& history, const Settings& settings);

// Penalizes the logit of a token that is in the prompt, or `answer_uses` times in the answer.
float penalized(float logit, int answer_uses, const Settings& settings);

// Returns the token that must come next, if there is one and the history allows it.
std::optional<TokenId> forced_token(const Settings& settings, const History& history);

Noise noise_for(const Settings& settings, const History& history);

// Scratch memory for one thread. A result depends only on the call's arguments, and has the same
// bits on every CPU. Both calls give nothing if the logits make no distribution, as with a NaN.
class Sampler {
 public:
  // Rows have `width` logits. Ids from `usable_ids` on are padding: they count towards the raw
  // distribution, but are never chosen or listed.
  Sampler(int width, int usable_ids);
  static std::int64_t memory_bytes(int width);

  // `top_logprobs` is how many of the likeliest tokens to list. Without it, only the token is set.
  std::optional<Logprobs> sample(std::span<const float> logits, const Settings& settings,
                                 const History& history, std::optional<int> top_logprobs = {});

  // Gives the logprobs of a token that is already known.
  std::optional<Logprobs> score(std::span<const float> logits, TokenId token, int top_logprobs);

 private:
  bool load(std::span<const float> logits, std::optional<int> top_logprobs, Logprobs& logprobs);
  float logprob_of(float logit) const;
  bool adjust(const Settings& settings, const History& history, bool with_bans);
  void add_bias(const Settings& settings, const History& history);
  void ban(const TokenRules& rules, const History& history);
  void penalize(const Settings& settings, const History& history);
  TokenId choose(const Settings& settings, const History& history);

  int width_;
  int usable_ids_;
  Row row_;
  double raw_top_ = 0;  // These two describe the loaded row, if logprobs were asked for.
  double raw_log_weight_ = 0;
  std::vector<std::int32_t> uses_;  // It is indexed by token, and all zero between calls.
  std::vector<Rank> ranks_;
};

}  // namespace plait::sampling
