#include "engine/load/thinking.h"

#include <algorithm>

#include "base/strings.h"

namespace plait::engine {
namespace {

// A new turn thinks only if the template has just opened its thinking. A continued one may have
// opened it anywhere since the last turn ended.
bool ends_in_thinking(const Request& request, const TextProcessor& processor, std::string_view open,
                      std::string_view close) {
  const std::vector<TokenId>& prompt = request.prompt;
  const std::vector<TokenId>& end_ids = processor.defaults().end_ids;
  const auto turn =
      std::find_first_of(prompt.rbegin(), prompt.rend(), end_ids.begin(), end_ids.end());
  std::string text;
  for (auto id = turn.base(); id != prompt.end(); ++id)
    text += processor.tokenizer().token_bytes(*id);
  if (request.starts_new_text) return trim(text).ends_with(trim(open));
  const size_t opened = text.rfind(open);
  return opened != std::string::npos && text.find(close, opened) == std::string::npos;
}

}  // namespace

std::shared_ptr<const sampling::ThinkingBudget> thinking_budget_for(
    const Request& request, const TextProcessor& processor) {
  const int tokens =
      request.config.thinking_token_budget.value_or(processor.defaults().thinking_token_budget);
  if (tokens < 0) return nullptr;
  const std::string& open = processor.answer_syntax().thinking.front().open;
  const std::string& close = processor.answer_syntax().thinking.front().close;
  const text::Tokenizer& tokenizer = processor.tokenizer();
  std::vector<TokenId> close_ids = tokenizer.encode(close, /*add_special_tokens=*/false);
  if (close_ids.empty()) return nullptr;
  return std::make_shared<const sampling::ThinkingBudget>(sampling::ThinkingBudget{
      .tokens = tokens,
      .open = ends_in_thinking(request, processor, open, close) ? "" : std::string(trim(open)),
      .close = std::string(trim(close)),
      .close_ids = std::move(close_ids),
      .token_bytes = [&tokenizer](TokenId id) { return tokenizer.token_bytes(id); }});
}

}  // namespace plait::engine
