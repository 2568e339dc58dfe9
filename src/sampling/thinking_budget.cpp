#include "sampling/thinking_budget.h"

#include <algorithm>

#include "base/utf8.h"

namespace plait::sampling {
namespace {

constexpr size_t kMaxLeadingSpaces = 8;
constexpr size_t kMaxDelay = 16;  // The tag may wait this many tokens for a character to end.

// Returns how many tokens open the thinking, if the answer starts with them.
std::optional<size_t> opening_tokens(const ThinkingBudget& budget,
                                     std::span<const TokenId> answer) {
  std::string text;
  for (size_t count = 0; count <= budget.open.size() + kMaxLeadingSpaces; ++count) {
    if (text.starts_with(budget.open)) return count;
    if (count == answer.size() || !budget.open.starts_with(text)) break;
    text += budget.token_bytes(answer[count]);
    text.erase(0, text.find_first_not_of(" \t\r\n"));
  }
  return std::nullopt;
}

bool ends_inside_character(std::string_view text) {
  for (size_t bytes = 1; bytes <= std::min<size_t>(text.size(), 3); ++bytes) {
    const auto character = utf8::first_character(text.substr(text.size() - bytes));
    if (character.status == utf8::Character::Status::truncated) return true;
  }
  return false;
}

}  // namespace

// The whole answer is read only at the few places where the tag may be due.
std::optional<TokenId> ThinkingBudget::forced_after(std::span<const TokenId> answer) const {
  if (std::ssize(answer) < tokens) return std::nullopt;
  const std::optional<size_t> opening = opening_tokens(*this, answer);
  if (!opening || answer.size() < *opening + tokens) return std::nullopt;
  const size_t excess = answer.size() - *opening - tokens;
  if (excess >= kMaxDelay + close_ids.size()) return std::nullopt;

  std::string text;
  for (const TokenId id : answer) text += token_bytes(id);
  if (text.find(close) != std::string::npos) return std::nullopt;
  if (excess < kMaxDelay && ends_inside_character(text)) return std::nullopt;
  size_t written = std::min(close_ids.size() - 1, answer.size());
  while (!std::ranges::equal(answer.last(written), std::span(close_ids).first(written))) --written;
  return close_ids[written];
}

}  // namespace plait::sampling
