// Grammars over the tiny fixture vocabulary, which has a token for every byte.
#pragma once
#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"
#include "grammar/compiler.h"
#include "grammar/matcher.h"

namespace plait::grammar {

inline constexpr TokenId kEnd = 2;
inline constexpr TokenId kImStart = 1;
inline constexpr Work kMuchWork = Work{1} << 60;

const text::Tokenizer& tiny_tokenizer();
std::vector<TokenId> tokens_of(std::string_view text);
TokenId token_of(std::string_view text);  // The text must be one token.

Constraint schema(std::string source);
Constraint regex(std::string source);
Constraint ebnf(std::string source);

void wait_for(const Grammar& grammar);
std::string refusal_of(const Constraint& constraint);  // It is empty if there is none.

class Judge {
 public:
  explicit Judge(const Constraint& constraint, std::vector<TokenId> markers = {});

  const Grammar& grammar() const { return *grammar_; }
  const TokenRoles& roles() const { return roles_; }
  Matcher start() const { return {cache_, *grammar_, roles_, allowance_}; }
  static std::vector<TokenId> allowed(Matcher& matcher, std::vector<TokenId> drafts = {});

  // Says whether the masks let a model write it, and then end.
  bool takes(std::string_view text) const;
  // Samples from the masks, favouring the bytes of `closers`. Gives nothing if it does not end
  // soon.
  std::optional<std::string> random_text(std::mt19937& random, std::string_view closers) const;

 private:
  std::shared_ptr<const Grammar> grammar_;
  TokenRoles roles_;
  mutable MaskCache cache_{4 * kMiB};
  mutable Work allowance_ = kMuchWork;
};

}  // namespace plait::grammar
