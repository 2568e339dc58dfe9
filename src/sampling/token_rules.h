// A model's rules on which tokens may come next. Each is one of transformers' logits processors,
// under the name that generation_config.json has for it.
#pragma once
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "base/types.h"

namespace plait::sampling {

// Tokens are given with a prompt and an answer, and the rules see the two as one sequence.
struct TokenRules {
  std::vector<TokenId> suppress_tokens;        // Sorted. These never come.
  std::vector<TokenId> begin_suppress_tokens;  // These never start an answer.
  // In these two, the last token of a sequence is banned or biased wherever the others precede it.
  std::vector<std::vector<TokenId>> bad_words_ids;
  std::vector<std::pair<std::vector<TokenId>, float>> sequence_bias;
  int no_repeat_ngram_size = 0;  // No run of this many tokens comes twice. 0 is off.
  int min_new_tokens = 0;        // `end_ids` are banned until the answer is this long,
  int min_length = 0;            // and until the whole sequence is this long.
  std::vector<TokenId> end_ids;
  std::vector<TokenId> stop_ids;  // These too are banned until `min_new_tokens`.

  bool empty() const;

  // Visits the tokens that are banned at this point, apart from `suppress_tokens`. A token may be
  // visited more than once.
  void for_each_ban(std::span<const TokenId> prompt, std::span<const TokenId> answer,
                    const std::function<void(TokenId)>& visit) const;
  void for_each_bias(std::span<const TokenId> prompt, std::span<const TokenId> answer,
                     const std::function<void(TokenId, float)>& visit) const;
};

}  // namespace plait::sampling
