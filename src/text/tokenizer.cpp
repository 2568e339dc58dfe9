#include "text/tokenizer.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/heap.h"
#include "base/utf8.h"
#include "text/added_tokens.h"
#include "text/bpe.h"
#include "text/byte_spelling.h"
#include "text/hf/folder.h"
#include "text/pipeline.h"
#include "text/spec.h"
#include "text/stream_decoder.h"

namespace plait::text {
namespace {

enum class Kind : std::uint8_t { ordinary, added, special };

std::string decode_spelling(std::string_view spelling, const Decoding& decoding) {
  if (decoding.spelled_bytes) return unspell_bytes(spelling).value_or(std::string(spelling));
  if (const auto byte = decoding.byte_tokens ? parse_byte_token(spelling) : std::nullopt) {
    return {*byte};
  }
  std::string text = decoding.space_before_tokens && !spelling.empty() ? " " : "";
  while (!spelling.empty()) {
    const std::string& symbol = decoding.space_symbol;
    const bool is_space = !symbol.empty() && spelling.starts_with(symbol);
    text += is_space ? ' ' : spelling.front();
    spelling.remove_prefix(is_space ? symbol.size() : 1);
  }
  return text;
}

// The tokens that the vocabulary lacks, each once, in order.
Vocabulary missing_from(const Vocabulary& vocabulary, const std::vector<AddedToken>& tokens) {
  std::set<std::string_view> seen;
  std::vector<std::string_view> missing;
  for (const AddedToken& token : tokens) {
    if (token.text.empty() || vocabulary.find(token.text)) continue;
    if (seen.insert(token.text).second) missing.push_back(token.text);
  }
  return Vocabulary(missing);
}

}  // namespace

struct Tokenizer::Tables {
  explicit Tables(TokenizerSpec spec);

  std::optional<TokenId> find(std::string_view spelling) const;
  std::optional<TokenId> find_named(const std::string& role) const;
  std::vector<TokenId> find_all(const std::vector<std::string>& spellings) const;
  void index_added_tokens(const std::vector<AddedToken>& tokens);
  void decode_all_tokens(Decoding decoding);

  Bpe bpe;
  Vocabulary extra;  // Its ids follow those of the BPE's vocabulary.
  std::vector<Kind> kinds;
  StringTable bytes;
  int longest_token_bytes = 0;
  Decoding::LeadingSpace leading_space;

  std::vector<Step> normalizer;
  std::vector<Step> pre_tokenizer;
  AddedTokenFinder raw_tokens;
  AddedTokenFinder normalized_tokens;
  std::vector<TokenId> prefix;
  std::vector<TokenId> suffix;
  std::map<std::string, std::string> named_tokens;
};

Tokenizer::Tables::Tables(TokenizerSpec spec)
    : bpe(std::move(spec.bpe)),
      extra(missing_from(bpe.vocabulary(), spec.added_tokens)),
      kinds(bpe.vocabulary().size() + extra.size(), Kind::ordinary),
      leading_space(spec.decoding.leading_space),
      normalizer(std::move(spec.normalizer)),
      pre_tokenizer(std::move(spec.pre_tokenizer)),
      prefix(find_all(spec.prefix)),
      suffix(find_all(spec.suffix)),
      named_tokens(std::move(spec.named_tokens)) {
  PLAIT_CHECK(std::max(normalizer.size(), pre_tokenizer.size()) <= Pipeline::kMaxSteps);
  index_added_tokens(spec.added_tokens);
  decode_all_tokens(std::move(spec.decoding));
}

std::optional<TokenId> Tokenizer::Tables::find(std::string_view spelling) const {
  if (const auto id = extra.find(spelling)) return bpe.vocabulary().size() + *id;
  return bpe.vocabulary().find(spelling);
}

std::optional<TokenId> Tokenizer::Tables::find_named(const std::string& role) const {
  const auto named = named_tokens.find(role);
  return named == named_tokens.end() ? std::nullopt : find(named->second);
}

std::vector<TokenId> Tokenizer::Tables::find_all(const std::vector<std::string>& spellings) const {
  std::vector<TokenId> ids;
  for (const std::string& spelling : spellings) {
    const auto id = find(spelling);
    if (!id) fail("The tokenizer adds \"{}\" to every text, but has no such token.", spelling);
    ids.push_back(*id);
  }
  return ids;
}

void Tokenizer::Tables::index_added_tokens(const std::vector<AddedToken>& tokens) {
  std::map<TokenId, AddedToken> latest;
  for (const AddedToken& token : tokens) {
    const auto id = find(token.text);
    if (!id) continue;  // Its text is empty.
    latest[*id] = token;
    kinds[*id] = std::max(kinds[*id], token.special ? Kind::special : Kind::added);
  }

  std::vector<AddedTokenFinder::Entry> raw;
  std::vector<AddedTokenFinder::Entry> normalized;
  for (auto& [id, token] : latest) {
    if (token.normalized) {
      std::string text;
      Pipeline(normalizer, token.text.size(), [&](std::string_view piece, bool) {
        text = piece;
      }).feed(token.text, true);
      token.text = std::move(text);
    }
    (token.normalized ? normalized : raw).push_back({token, id});
  }
  raw_tokens = AddedTokenFinder(std::move(raw));
  normalized_tokens = AddedTokenFinder(std::move(normalized));
}

void Tokenizer::Tables::decode_all_tokens(Decoding decoding) {
  const auto decode = [&](const Vocabulary& vocabulary) {
    for (TokenId id = 0; id < vocabulary.size(); ++id) {
      const std::string text = decode_spelling(vocabulary[id], decoding);
      longest_token_bytes = std::max(longest_token_bytes, static_cast<int>(text.size()));
      bytes.push_back(text);
    }
  };
  decode(bpe.vocabulary());
  decoding.spelled_bytes = false;  // These are matched as plain text, so "ü" is not the byte 0xFC.
  decode(extra);
  bytes.shrink_to_fit();
}

Tokenizer Tokenizer::load(const std::filesystem::path& folder) {
  Tokenizer tokenizer(hf::read_tokenizer_folder(folder));
  release_free_memory();
  return tokenizer;
}

Tokenizer::Tokenizer(TokenizerSpec spec)
    : tables_(std::make_shared<const Tables>(std::move(spec))) {}

std::vector<TokenId> Tokenizer::encode(std::string_view text, bool add_special_tokens) const {
  const Tables& tables = *tables_;
  const std::string valid = utf8::repair(text);
  std::vector<TokenId> ids;
  if (add_special_tokens) ids = tables.prefix;

  // The text flows up through these stages, and each appends the ids that it finds.
  Bpe::Encoder bpe(tables.bpe, ids);
  Pipeline pre_tokenizer(tables.pre_tokenizer, valid.size(),
                         [&](std::string_view word, bool) { bpe.encode(word); });
  const PieceSink pre_tokenize = [&](std::string_view piece, bool at_start) {
    pre_tokenizer.feed(piece, at_start);
  };
  Pipeline normalizer(tables.normalizer, valid.size(), [&](std::string_view piece, bool at_start) {
    tables.normalized_tokens.split(piece, at_start, ids, pre_tokenize);
  });
  tables.raw_tokens.split(valid, true, ids, [&](std::string_view piece, bool at_start) {
    normalizer.feed(piece, at_start);
  });

  if (add_special_tokens) ids.insert(ids.end(), tables.suffix.begin(), tables.suffix.end());
  return ids;
}

std::string Tokenizer::decode(std::span<const TokenId> ids, bool skip_special_tokens) const {
  StreamDecoder decoder(*this, {}, skip_special_tokens);
  std::string text;
  for (const TokenId id : ids) text += decoder.push(id);
  text += decoder.finish();
  return text;
}

TokenId Tokenizer::size() const { return tables_->bytes.size(); }

std::string_view Tokenizer::token_bytes(TokenId id) const {
  return id >= 0 && id < size() ? tables_->bytes[id] : std::string_view();
}

std::string Tokenizer::opening_bytes(TokenId id) const {
  std::string text(token_bytes(id));
  using LeadingSpace = Decoding::LeadingSpace;
  if (tables_->leading_space == LeadingSpace::dropped_from_first_token) std::erase(text, ' ');
  if (tables_->leading_space == LeadingSpace::one_dropped && text.starts_with(' '))
    text.erase(0, 1);
  return text;
}

bool Tokenizer::is_special(TokenId id) const {
  return id >= 0 && id < size() && tables_->kinds[id] == Kind::special;
}

std::optional<TokenId> Tokenizer::find(std::string_view spelling) const {
  return tables_->find(spelling);
}

const std::map<std::string, std::string>& Tokenizer::named_tokens() const {
  return tables_->named_tokens;
}

std::optional<TokenId> Tokenizer::bos_id() const { return tables_->find_named("bos_token"); }
std::optional<TokenId> Tokenizer::eos_id() const { return tables_->find_named("eos_token"); }

bool Tokenizer::same_vocabulary(const Tokenizer& other) const {
  const auto is_ordinary = [](const Tokenizer& tokenizer, TokenId id) {
    return id < tokenizer.size() && tokenizer.tables_->kinds[id] == Kind::ordinary;
  };
  for (TokenId id = 0; id < std::max(size(), other.size()); ++id) {
    const bool must_agree = is_ordinary(*this, id) || is_ordinary(other, id);
    if (must_agree && token_bytes(id) != other.token_bytes(id)) return false;
  }
  return true;
}

int Tokenizer::longest_token_bytes() const { return tables_->longest_token_bytes; }

std::int64_t Tokenizer::memory_bytes() const {
  const Tables& tables = *tables_;
  return std::int64_t{sizeof(Tables)} + tables.bpe.memory_bytes() + tables.extra.memory_bytes() +
         std::ssize(tables.kinds) + tables.bytes.memory_bytes() + tables.raw_tokens.memory_bytes() +
         tables.normalized_tokens.memory_bytes();
}

}  // namespace plait::text
