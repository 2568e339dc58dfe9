// Tells a drafter what a grammar expects after some drafts, without making a mask.
//
// Where a grammar forces text, the model is still free to cut it into any tokens. So such text is
// not written for the model, as jump-forward decoding does (Zheng et al., "SGLang", 2024), which
// would change answers. Its usual tokens are drafted, and verified like any others.
#pragma once
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/matcher.h"

namespace plait::grammar {

// It works within the matcher's allowance, and may be wrong: Matcher::count_allowed() decides. It
// is valid until any other use of a matcher of the same cache.
class Lookahead {
 public:
  // A way to go on: a byte, with all the text that the grammar then forces.
  struct Way {
    TokenId token;  // The tokenizer begins that text with this.
    bool is_inner;  // More of the text follows, so the token cannot depend on what comes after.
  };

  Lookahead(Matcher& matcher, std::span<const TokenId> drafts);

  bool allows(TokenId token);
  // Lists them all if there are only a few, and otherwise none.
  std::vector<Way> ways();

 private:
  StateId read(StateId state, std::string_view text);
  std::string next_bytes(StateId state, size_t max_count);
  std::optional<TokenId> first_token(std::string_view before, std::string_view text) const;

  Matcher& matcher_;
  Work work_floor_;  // It stops when the allowance has fallen to this.
  StateId state_ = kDeadState;
  std::string before_;  // The end of the text so far.
};

}  // namespace plait::grammar
