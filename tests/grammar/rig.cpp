#include "grammar/rig.h"

#include <algorithm>

#include "support/files.h"

namespace plait::grammar {
namespace {

std::shared_ptr<const Grammar> compiled(const Constraint& constraint) {
  static Compiler compiler(tiny_tokenizer(), tiny_tokenizer().size(), {kEnd}, [] {});
  std::shared_ptr<const Grammar> grammar = compiler.compile(constraint);
  wait_for(*grammar);
  return grammar;
}

bool is_allowed(Matcher& matcher, TokenId token) {
  std::vector<std::uint32_t> mask(Matcher::mask_words(tiny_tokenizer().size()));
  matcher.list_allowed({}, mask);
  return has_token(mask, token);
}

}  // namespace

const text::Tokenizer& tiny_tokenizer() {
  static const text::Tokenizer tokenizer = text::Tokenizer::load(test::fixture("models/llama"));
  return tokenizer;
}

std::vector<TokenId> tokens_of(std::string_view text) {
  return tiny_tokenizer().encode(text, false);
}

TokenId token_of(std::string_view text) {
  const std::vector<TokenId> tokens = tokens_of(text);
  EXPECT_EQ(tokens.size(), 1) << text;
  return tokens.at(0);
}

Constraint schema(std::string source) { return {Constraint::Kind::json_schema, std::move(source)}; }
Constraint regex(std::string source) { return {Constraint::Kind::regex, std::move(source)}; }
Constraint ebnf(std::string source) { return {Constraint::Kind::grammar, std::move(source)}; }

void wait_for(const Grammar& grammar) {
  while (!grammar.is_ready()) std::this_thread::sleep_for(std::chrono::microseconds(200));
}

std::string refusal_of(const Constraint& constraint) {
  try {
    compiled(constraint);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

Judge::Judge(const Constraint& constraint, std::vector<TokenId> markers)
    : grammar_(compiled(constraint)), roles_{{kEnd}, std::move(markers)} {}

std::vector<TokenId> Judge::allowed(Matcher& matcher, std::vector<TokenId> drafts) {
  std::vector<std::uint32_t> mask(Matcher::mask_words(tiny_tokenizer().size()));
  matcher.prepare();
  matcher.list_allowed(drafts, mask);
  std::vector<TokenId> ids;
  for (TokenId id = 0; id < 32 * std::ssize(mask); ++id) {
    if (has_token(mask, id)) ids.push_back(id);
  }
  return ids;
}

bool Judge::takes(std::string_view text) const {
  Matcher matcher = start();
  for (const TokenId token : tiny_tokenizer().encode(text, false)) {
    if (!is_allowed(matcher, token)) return false;
    matcher.advance(token);
  }
  EXPECT_EQ(matcher.fault(), "");
  return is_allowed(matcher, kEnd);
}

std::optional<std::string> Judge::random_text(std::mt19937& random,
                                              std::string_view closers) const {
  Matcher matcher = start();
  std::string text;
  while (text.size() < 300) {
    std::vector<TokenId> ids = allowed(matcher);
    if (ids.empty()) {
      ADD_FAILURE() << "a dead end after " << text << " " << matcher.fault();
      break;
    }
    const auto others = std::partition(ids.begin(), ids.end(), [&](TokenId id) {
      return id == kEnd || closers.find(tiny_tokenizer().token_bytes(id)) != std::string_view::npos;
    });
    const size_t closing = others - ids.begin();
    const TokenId token = ids[random() % (closing > 0 && random() % 4 == 0 ? closing : ids.size())];
    if (token == kEnd) return text;
    text += tiny_tokenizer().token_bytes(token);
    if (matcher.advance(token)) return text;
  }
  return std::nullopt;
}

}  // namespace plait::grammar
