#include "sampling/token_rules.h"

#include <algorithm>

namespace plait::sampling {
namespace {

struct JoinedTokens {
  std::span<const TokenId> prompt;
  std::span<const TokenId> answer;

  size_t size() const { return prompt.size() + answer.size(); }
  TokenId operator[](size_t at) const {
    return at < prompt.size() ? prompt[at] : answer[at - prompt.size()];
  }

  // Whether these tokens end with all of `sequence` but its last token.
  bool lead_up_to(std::span<const TokenId> sequence) const {
    const size_t count = sequence.size() - 1;
    if (count > size()) return false;
    for (size_t at = 0; at < count; ++at) {
      if ((*this)[size() - count + at] != sequence[at]) return false;
    }
    return true;
  }
};

// Visits what followed each earlier occurrence of the last n - 1 tokens.
void ban_repeated_ngrams(const JoinedTokens& tokens, size_t n,
                         const std::function<void(TokenId)>& visit) {
  for (size_t start = 0; start + n <= tokens.size(); ++start) {
    const size_t tail = tokens.size() + 1 - n;
    size_t same = 0;
    while (same + 1 < n && tokens[start + same] == tokens[tail + same]) ++same;
    if (same + 1 == n) visit(tokens[start + same]);
  }
}

}  // namespace

bool TokenRules::empty() const {
  return suppress_tokens.empty() && begin_suppress_tokens.empty() && bad_words_ids.empty() &&
         sequence_bias.empty() && no_repeat_ngram_size == 0 && min_new_tokens == 0 &&
         min_length == 0;
}

void TokenRules::for_each_ban(std::span<const TokenId> prompt, std::span<const TokenId> answer,
                              const std::function<void(TokenId)>& visit) const {
  const JoinedTokens tokens{prompt, answer};
  if (answer.empty()) std::ranges::for_each(begin_suppress_tokens, std::cref(visit));
  if (std::ssize(answer) < min_new_tokens || std::ssize(tokens) < min_length) {
    std::ranges::for_each(end_ids, std::cref(visit));
  }
  if (std::ssize(answer) < min_new_tokens) std::ranges::for_each(stop_ids, std::cref(visit));
  for (const std::vector<TokenId>& word : bad_words_ids) {
    // transformers never takes a lone end id for a bad word.
    if (word.size() == 1 && std::ranges::count(end_ids, word[0]) > 0) continue;
    if (tokens.lead_up_to(word)) visit(word.back());
  }
  if (no_repeat_ngram_size > 0) ban_repeated_ngrams(tokens, no_repeat_ngram_size, visit);
}

void TokenRules::for_each_bias(std::span<const TokenId> prompt, std::span<const TokenId> answer,
                               const std::function<void(TokenId, float)>& visit) const {
  for (const auto& [sequence, bias] : sequence_bias) {
    if (JoinedTokens{prompt, answer}.lead_up_to(sequence)) visit(sequence.back(), bias);
  }
}

}  // namespace plait::sampling
