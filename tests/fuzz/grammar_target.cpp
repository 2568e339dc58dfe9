// Compiles a schema, a regex or a grammar, and follows its masks for a few tokens.
#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"
#include "grammar/compiler.h"
#include "grammar/matcher.h"
#include "targets.h"

namespace plait::fuzz {
namespace {

constexpr TokenId kEndId = 2;

// The second matcher has no room to cache anything, and must still give the same masks.
void follow_masks(const grammar::Grammar& compiled, int ids, size_t choice) {
  const grammar::TokenRoles roles{.stops = {kEndId}};
  grammar::MaskCache cache(1 << 20);
  grammar::MaskCache no_cache(0);
  grammar::Work work = 2'000'000;
  grammar::Matcher first(cache, compiled, roles, work);
  grammar::Matcher second(no_cache, compiled, roles, work);
  std::vector<std::uint32_t> mask(grammar::Matcher::mask_words(ids));
  std::vector<std::uint32_t> other(mask.size());
  for (int step = 0; step < 16 && first.prepare() && second.prepare(); ++step) {
    first.list_allowed({}, mask);
    second.list_allowed({}, other);
    PLAIT_CHECK(mask == other && first.fault() == second.fault());
    std::vector<TokenId> allowed;
    for (TokenId id = 0; id < ids; ++id) {
      if (grammar::has_token(mask, id)) allowed.push_back(id);
    }
    // Every byte is a token, so there is no dead end.
    PLAIT_CHECK(allowed.empty() != first.fault().empty());
    std::erase(allowed, kEndId);
    if (allowed.empty()) return;
    choice = std::rotl(choice, 7) * 31 + 1;
    const TokenId token = allowed[choice % allowed.size()];
    first.count_allowed(std::array{token, allowed[0]});
    PLAIT_CHECK(first.advance(token) == second.advance(token));
    no_cache.trim();
  }
}

}  // namespace

void constraint(std::string_view kind_and_source) {
  using Kind = Constraint::Kind;
  if (kind_and_source.empty()) return;
  static const text::Tokenizer tokens = text::Tokenizer::load(PLAIT_FUZZ_MODEL);
  static grammar::Compiler compiler(tokens, tokens.size(), {kEndId}, [] {});
  constexpr std::array kKinds = {Kind::json_schema, Kind::regex, Kind::grammar};
  const Kind kind = kKinds[static_cast<unsigned char>(kind_and_source[0]) % kKinds.size()];
  may_refuse<RequestError>([&] {
    const auto compiled = compiler.compile({kind, std::string(kind_and_source.substr(1))});
    follow_masks(*compiled, tokens.size(), std::hash<std::string_view>()(kind_and_source));
  });
}

}  // namespace plait::fuzz
