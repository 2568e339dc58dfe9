#include "text/tiktoken_model.h"

#include <algorithm>
#include <vector>

#include "base/base64.h"
#include "base/error.h"
#include "base/strings.h"
#include "text/byte_spelling.h"

namespace plait::text {
namespace {

constexpr size_t kMaxRanks = 1 << 21;
constexpr size_t kMaxTokenBytes = 512;
constexpr std::int64_t kMaxReservedIds = 1 << 12;

// Returns the tokens, with their bytes spelled.
std::vector<std::string> read_ranks(std::string_view lines) {
  std::vector<std::string> tokens;
  while (!lines.empty()) {
    const size_t end = std::min(lines.find('\n'), lines.size());
    const std::string_view line = trim(lines.substr(0, end));
    lines.remove_prefix(std::min(end + 1, lines.size()));
    if (line.empty()) continue;
    const size_t space = std::min(line.find(' '), line.size());
    const std::optional<std::string> bytes = from_base64(line.substr(0, space));
    if (!bytes || bytes->empty() || trim(line.substr(space)) != std::to_string(tokens.size())) {
      fail("the line of token {0} is not base64 and then {0}; download it again", tokens.size());
    }
    if (bytes->size() > kMaxTokenBytes || tokens.size() == kMaxRanks) {
      fail("it has over {} tokens, or one of over {} bytes", kMaxRanks, kMaxTokenBytes);
    }
    spell_bytes(*bytes, tokens.emplace_back());
  }
  if (tokens.empty()) fail("the vocabulary is empty");
  return tokens;
}

// tiktoken joins the two neighbours that make the token of the lowest rank. So every way of cutting
// a token in two is a merge.
void add_merges_by_rank(TokenId ranks, BpeSpec& bpe) {
  for (TokenId id = 0; id < ranks; ++id) {
    const std::string_view token = bpe.vocabulary[id];
    for (size_t cut = 1; cut < token.size(); ++cut) {
      const auto left = bpe.vocabulary.find(token.substr(0, cut));
      const auto right = left ? bpe.vocabulary.find(token.substr(cut)) : std::nullopt;
      if (right && *left < ranks && *right < ranks) bpe.merges.push_back({*left, *right, id});
    }
    if (bpe.merges.size() > 2 * kMaxRanks) fail("its tokens imply over {} merges", 2 * kMaxRanks);
  }
}

}  // namespace

TokenizerSpec read_tiktoken_model(std::string_view lines, std::string_view words,
                                  const std::map<std::int64_t, AddedToken>& added) {
  std::vector<std::string> tokens = read_ranks(lines);
  const auto ranks = static_cast<TokenId>(tokens.size());
  TokenizerSpec spec{.decoding = {.spelled_bytes = true, .plain_added_tokens = true}};
  for (const auto& [id, token] : added) {
    if (id < ranks || id >= ranks + kMaxReservedIds) {
      fail("it has {} tokens, which an added token with the id {} does not follow", ranks, id);
    }
    while (std::ssize(tokens) < id) {
      tokens.push_back(fmt::format("<|reserved_token_{}|>", tokens.size()));
      spec.added_tokens.push_back({.text = tokens.back(), .special = true});
    }
    tokens.push_back(token.text);
  }
  spec.bpe.vocabulary = Vocabulary(std::vector<std::string_view>(tokens.begin(), tokens.end()));
  spec.bpe.ignore_merges = true;
  add_merges_by_rank(ranks, spec.bpe);
  spec.pre_tokenizer = {step::Split{Pattern::regex(words)}, step::SpellBytes{}};
  return spec;
}

}  // namespace plait::text
