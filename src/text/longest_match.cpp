#include "text/longest_match.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

namespace plait::text {

LongestMatch::LongestMatch(const Vocabulary& vocabulary, std::vector<TokenId> ids)
    : vocabulary_(vocabulary), sorted_(std::move(ids)) {
  std::ranges::stable_sort(sorted_, {}, [&](TokenId id) { return vocabulary[id]; });
}

void LongestMatch::encode(std::string_view text, std::vector<TokenId>& out) const {
  while (!text.empty()) {
    std::optional<TokenId> longest;
    std::span<const TokenId> candidates = sorted_;  // They all start with `matched` bytes of text.
    for (size_t matched = 0; matched < text.size(); ++matched) {
      const auto next_byte = [&](TokenId id) {
        const std::string_view spelling = vocabulary_[id];
        return matched < spelling.size() ? int{static_cast<unsigned char>(spelling[matched])} : -1;
      };
      const int wanted = static_cast<unsigned char>(text[matched]);
      candidates = {std::ranges::lower_bound(candidates, wanted, {}, next_byte),
                    std::ranges::upper_bound(candidates, wanted, {}, next_byte)};
      if (candidates.empty()) break;
      if (vocabulary_[candidates.front()].size() == matched + 1) longest = candidates.front();
    }
    if (longest) out.push_back(*longest);
    text.remove_prefix(longest ? vocabulary_[*longest].size() : 1);
  }
}

}  // namespace plait::text
