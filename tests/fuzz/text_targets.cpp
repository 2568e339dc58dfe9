// Tokenizer files and chat templates.
#include "base/error.h"
#include "base/units.h"
#include "base/utf8.h"
#include "bundle.h"
#include "support/temp_dir.h"
#include "targets.h"
#include "text/chat_template.h"
#include "text/control_tokens.h"
#include "text/history/variables.h"
#include "text/jinja/parser.h"
#include "text/jinja/renderer.h"
#include "text/template_sources.h"
#include "text/tokenizer.h"

namespace plait::fuzz {

void use_tokenizer(const text::Tokenizer& tokenizer, std::string_view text) {
  std::vector<TokenId> ids = tokenizer.encode(text, true);
  for (const TokenId id : ids) PLAIT_CHECK(id >= 0 && id < tokenizer.size());
  ids.insert(ids.end(), {0, tokenizer.size() - 1, tokenizer.size()});
  const std::string decoded = tokenizer.decode(ids, false);
  PLAIT_CHECK(utf8::is_valid(decoded));

  static const auto chat = text::ChatTemplate::from_source("<s>{{ messages[0].content }}</s>", {});
  const text::MarkedText prompt =
      chat.render_marked(text::mark_authors({{{"user", std::string(text)}}}));
  for (const TokenId id : tokenizer.encode_chat(prompt, {tokenizer, chat, {}})) {
    PLAIT_CHECK(id >= 0 && id < tokenizer.size());
  }
}

// The file "prompt" is what gets encoded.
void tokenizer(std::string_view bundle) {
  const test::TempDir folder;
  auto files = unbundle(bundle);
  for (const auto& [name, content] : files) folder.write(name, content);
  may_refuse([&] { text::read_template_sources(folder.path()); });
  may_refuse([&] { use_tokenizer(text::Tokenizer::load(folder.path()), files["prompt"]); });
}

void jinja(std::string_view source) {
  using text::jinja::Budget;
  static const text::MarkedConversation conversation = text::mark_authors(
      {{{"system", " Be brief.\n"},
        {"user", "Ça va? 你好 <b>&'\""},
        {.role = "assistant", .tool_calls = {{"call00001", "f", R"({"x": [1, 2.5, null]})"}}},
        {.role = "tool", .content = "7", .tool_call_id = "call00001"}},
       R"([{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}])"});

  may_refuse([&] {
    const text::jinja::Block statements = text::jinja::parse(source);
    // Under sanitizers the whole budget lasts a minute. With a small one, a timeout means work that
    // was not paid for.
    const Budget budget;
    const text::jinja::Reservation taken(Budget::kBytes - kMiB);
    Budget::spend(Budget::kSteps - Budget::kBytes / 64 - 50'000);
    const text::history::TemplateWords words(source);
    text::history::Trace trace(words, text::history::HiddenTags::in_calls);
    text::jinja::Entries variables = text::history::variables_of(
        conversation, {}, text::history::ToolDetail::outline, {}, words, trace);
    const text::MarkedText prompt = text::jinja::render(statements, std::move(variables), {});
    PLAIT_CHECK(std::ssize(prompt.text()) <= kMiB);
  });
}

}  // namespace plait::fuzz
