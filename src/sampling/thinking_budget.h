// Closes a model's thinking once it has gone on for too long, by forcing the closing tag.
//
// What is forced is a pure function of the answer so far. So it is the same for a draft as for the
// token that it stands for, in any batch, and after a preemption.
#pragma once
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/types.h"

namespace plait::sampling {

struct ThinkingBudget {
  int tokens = 0;
  std::string
      open;  // The answer thinks if it starts with this, which is empty if the prompt has it.
  std::string close;
  std::vector<TokenId> close_ids;
  std::function<std::string_view(TokenId)> token_bytes;

  std::optional<TokenId> forced_after(std::span<const TokenId> answer) const;
};

}  // namespace plait::sampling
