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
#include "text/character_map.h"
#include "text/control_tokens.h"
#include "text/hf/folder.h"
#include "text/longest_match.h"
#include "text/pipeline.h"
#include "text/spec.h"
#include "text/stream_decoder.h"
#include "text/unigram.h"
#include "text/word_piece.h"

namespace plait::text {
namespace {

enum class TokenKind : std::uint8_t { ordinary, added, special };
using AddedTokens = std::map<TokenId, AddedToken>;

std::string decode_spelling(std::string_view spelling, const Decoding& decoding) {
  if (decoding.spelled_bytes) return unspell_bytes(spelling).value_or(std::string(spelling));
  if (const auto byte = decoding.byte_tokens ? parse_byte_token(spelling) : std::nullopt) {
    return {*byte};
  }
  if (!decoding.continuation.empty() && spelling.starts_with(decoding.continuation)) {
    return std::string(spelling.substr(decoding.continuation.size()));
  }
  if (decoding.attach_punctuation && attaches_to_previous(spelling)) return std::string(spelling);
  std::string text = decoding.space_before_tokens && !spelling.empty() ? " " : "";
  while (!spelling.empty()) {
    const std::string& symbol = decoding.space_symbol;
    const bool is_space = !symbol.empty() && spelling.starts_with(symbol);
    text += is_space ? ' ' : spelling.front();
    spelling.remove_prefix(is_space ? symbol.size() : 1);
  }
  return text;
}

// Returns the tokens that the vocabulary lacks, each once, in order.
Vocabulary missing_from(const Vocabulary& vocabulary, const std::vector<AddedToken>& tokens) {
  std::set<std::string_view> seen;
  std::vector<std::string_view> missing;
  for (const AddedToken& token : tokens) {
    if (token.text.empty() || vocabulary.find(token.text)) continue;
    if (seen.insert(token.text).second) missing.push_back(token.text);
  }
  return Vocabulary(missing);
}

AddedTokenFinder finder_of(const AddedTokens& added, bool normalized) {
  std::vector<AddedTokenFinder::Entry> entries;
  for (const auto& [id, token] : added) {
    if (token.normalized == normalized) entries.push_back({token, id});
  }
  return AddedTokenFinder(std::move(entries));
}

}  // namespace

struct Tokenizer::Tables {
  explicit Tables(TokenizerSpec spec);

  std::string_view spelling_of(TokenId id) const;
  std::optional<TokenId> find(std::string_view spelling) const;
  std::vector<TokenId> find_all(const std::vector<std::string>& spellings) const;
  AddedTokens resolve(const std::vector<AddedToken>& tokens) const;
  void describe_tokens(const AddedTokens& added, Decoding decoding);

  Bpe bpe;
  std::optional<WordPiece> word_piece;
  std::optional<LongestMatch> longest_match;
  std::optional<Unigram> unigram;
  Vocabulary extra;  // Its ids follow those of the BPE's vocabulary.
  std::vector<TokenKind> kinds;
  StringTable bytes;
  int longest_token_bytes = 0;
  Decoding::LeadingSpace leading_space;

  std::vector<Step> normalizer;
  std::vector<Step> pre_tokenizer;
  AddedTokenFinder raw_tokens;
  AddedTokenFinder normalized_tokens;
  std::vector<TokenId> prefix;
  std::vector<TokenId> suffix;
  std::optional<PairFrame<TokenId>> pair;
  std::map<std::string, std::string> named_tokens;
};

Tokenizer::Tables::Tables(TokenizerSpec spec)
    : bpe(std::move(spec.bpe)),
      extra(missing_from(bpe.vocabulary(), spec.added_tokens)),
      leading_space(spec.decoding.leading_space),
      normalizer(std::move(spec.normalizer)),
      pre_tokenizer(std::move(spec.pre_tokenizer)),
      prefix(find_all(spec.prefix)),
      suffix(find_all(spec.suffix)),
      named_tokens(std::move(spec.named_tokens)) {
  PLAIT_CHECK(std::max(normalizer.size(), pre_tokenizer.size()) <= Pipeline::kMaxSteps);
  if (spec.word_piece) word_piece.emplace(std::move(*spec.word_piece), bpe.vocabulary());
  if (spec.unigram) unigram.emplace(std::move(*spec.unigram), bpe.vocabulary());
  if (const auto& frame = spec.pair) {
    pair = {find_all(frame->before), find_all(frame->between), find_all(frame->after),
            frame->second_type_from};
  }
  const AddedTokens added = resolve(spec.added_tokens);
  raw_tokens = finder_of(added, false);
  normalized_tokens = finder_of(added, true);
  describe_tokens(added, std::move(spec.decoding));
  if (!spec.takes_longest_match) return;
  std::vector<TokenId> ordinary;
  for (TokenId id = 0; id < bpe.vocabulary().size(); ++id) {
    if (kinds[id] == TokenKind::ordinary) ordinary.push_back(id);
  }
  longest_match.emplace(bpe.vocabulary(), std::move(ordinary));
}

std::string_view Tokenizer::Tables::spelling_of(TokenId id) const {
  const Vocabulary& vocabulary = bpe.vocabulary();
  return id < vocabulary.size() ? vocabulary[id] : extra[id - vocabulary.size()];
}

std::optional<TokenId> Tokenizer::Tables::find(std::string_view spelling) const {
  if (const auto id = extra.find(spelling)) return bpe.vocabulary().size() + *id;
  return bpe.vocabulary().find(spelling);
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

// Each token gets its last settings, and the text that it will be looked for as.
AddedTokens Tokenizer::Tables::resolve(const std::vector<AddedToken>& tokens) const {
  AddedTokens resolved;
  for (AddedToken token : tokens) {
    const auto id = find(token.text);
    if (!id) continue;  // Its text is empty.
    token.special = token.special || resolved[*id].special;
    if (token.normalized) {
      const std::string raw = std::exchange(token.text, {});
      Pipeline pipeline(normalizer, raw.size(),
                        [&](std::string_view segment, bool) { token.text = segment; });
      pipeline.feed(raw, true);
    }
    resolved[*id] = std::move(token);
  }
  return resolved;
}

void Tokenizer::Tables::describe_tokens(const AddedTokens& added, Decoding decoding) {
  const Vocabulary& vocabulary = bpe.vocabulary();
  kinds.assign(vocabulary.size() + extra.size(), TokenKind::ordinary);
  for (const auto& [id, token] : added)
    kinds[id] = token.special ? TokenKind::special : TokenKind::added;

  for (TokenId id = 0; id < std::ssize(kinds); ++id) {
    std::string_view spelling = spelling_of(id);
    if (kinds[id] == TokenKind::added) spelling = added.at(id).text;
    // Tokens past the vocabulary are only ever matched as plain text: "ü" is not the byte 0xFC.
    if (id == vocabulary.size()) decoding.spelled_bytes = false;
    const bool is_plain = decoding.plain_added_tokens && kinds[id] != TokenKind::ordinary;
    const std::string text = is_plain ? std::string(spelling) : decode_spelling(spelling, decoding);
    longest_token_bytes = std::max(longest_token_bytes, static_cast<int>(text.size()));
    bytes.push_back(text);
  }
  bytes.shrink_to_fit();
}

Tokenizer Tokenizer::load(const std::filesystem::path& folder) {
  Tokenizer tokenizer(hf::read_tokenizer_folder(folder));
  release_free_memory();
  return tokenizer;
}

Tokenizer::Tokenizer(TokenizerSpec spec)
    : tables_(std::make_shared<const Tables>(std::move(spec))) {}

// Takes one text through the stages of a Hugging Face tokenizer. It cuts out the added tokens,
// normalizes the segments between them, cuts out the added tokens that count only once normalized,
// splits the rest into words, and encodes each word. Each stage appends the ids that it finds.
class Tokenizer::Encoder {
 public:
  Encoder(const Tables& tables, std::size_t text_bytes, std::vector<TokenId>& ids,
          const ControlTokens* control = nullptr)
      : tables_(tables),
        ids_(ids),
        control_(control),
        barred_(control ? &control->by_id() : nullptr),
        bpe_(tables.bpe, ids, barred_),
        pre_tokenizer_(tables.pre_tokenizer, text_bytes,
                       [this](std::string_view word, bool) { encode_word(word); }),
        normalizer_(tables.normalizer, text_bytes, [this](std::string_view segment, bool at_start) {
          tables_.normalized_tokens.split(segment, at_start, ids_, pre_tokenize_,
                                          normalized_filter_);
        }) {}

  void encode(std::string_view text) { tables_.raw_tokens.split(text, true, ids_, normalize_); }

  void encode_chat(const MarkedText& prompt) {
    const TokenFilter by_author = [&](TokenId id, std::string_view match) {
      return control_->allows(id, prompt.author_of(match));
    };
    const SegmentSink encode_segment = [&](std::string_view segment, bool at_start) {
      if (!forges_normalized_token(segment, at_start, by_author))
        return normalize_(segment, at_start);
      // Normalizing loses the marks. So the allowed control tokens are cut out before it, and none
      // is matched after it.
      normalized_filter_ = [this](TokenId id, std::string_view) { return !control_->by_id()[id]; };
      control_->normalized().split(segment, at_start, ids_, normalize_, by_author);
      normalized_filter_ = nullptr;
    };
    tables_.raw_tokens.split(prompt.text(), true, ids_, encode_segment, by_author);
  }

 private:
  void encode_word(std::string_view word) {
    if (tables_.longest_match) return tables_.longest_match->encode(word, ids_);
    if (tables_.unigram) return tables_.unigram->encode(word, barred_, ids_);
    tables_.word_piece ? tables_.word_piece->encode(word, barred_, ids_) : bpe_.encode(word);
  }

  // Whether normalizing the segment could give a control token other than those that its allowed
  // spellings give. NFKC, for one, makes "<s>" of full-width signs.
  bool forges_normalized_token(std::string_view segment, bool at_start,
                               const TokenFilter& by_author) const {
    if (control_->normalized().entries().empty()) return false;
    bool forges = false;
    Pipeline normalizer(tables_.normalizer, segment.size(), [&](std::string_view text, bool) {
      tables_.normalized_tokens.for_each_match(
          text, [&](TokenId id, std::string_view) { forges = forges || control_->by_id()[id]; });
    });
    std::vector<TokenId> allowed;
    control_->normalized().split(
        segment, at_start, allowed,
        [&](std::string_view rest, bool starts) { normalizer.feed(rest, starts); },
        [&](TokenId id, std::string_view match) {
          forges = forges || !by_author(id, match);
          return true;
        });
    return forges;
  }

  const Tables& tables_;
  std::vector<TokenId>& ids_;
  const ControlTokens* control_;
  const std::vector<bool>* barred_;
  Bpe::Encoder bpe_;
  Pipeline pre_tokenizer_;
  Pipeline normalizer_;
  TokenFilter normalized_filter_;
  const SegmentSink pre_tokenize_ = std::bind_front(&Pipeline::feed, &pre_tokenizer_);
  const SegmentSink normalize_ = std::bind_front(&Pipeline::feed, &normalizer_);
};

std::vector<TokenId> Tokenizer::encode(std::string_view text, bool add_special_tokens) const {
  const Tables& tables = *tables_;
  const std::string valid = utf8::repair(text);
  std::vector<TokenId> ids;
  if (add_special_tokens) ids = tables.prefix;
  Encoder(tables, valid.size(), ids).encode(valid);
  if (add_special_tokens) ids.insert(ids.end(), tables.suffix.begin(), tables.suffix.end());
  return ids;
}

std::vector<TokenId> Tokenizer::encode_chat(const MarkedText& prompt,
                                            const ControlTokens& control) const {
  if (!utf8::is_valid(prompt.text())) return encode_chat(prompt.repaired(), control);
  std::vector<TokenId> ids;
  Encoder(*tables_, prompt.text().size(), ids, &control).encode_chat(prompt);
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
  return id >= 0 && id < size() && tables_->kinds[id] == TokenKind::special;
}

std::optional<TokenId> Tokenizer::find(std::string_view spelling) const {
  return tables_->find(spelling);
}

const std::map<std::string, std::string>& Tokenizer::named_tokens() const {
  return tables_->named_tokens;
}

std::optional<TokenId> Tokenizer::eos_id() const {
  const auto named = named_tokens().find("eos_token");
  return named == named_tokens().end() ? std::nullopt : find(named->second);
}

std::span<const TokenId> Tokenizer::prefix_ids() const { return tables_->prefix; }

const std::optional<PairFrame<TokenId>>& Tokenizer::pair_frame() const { return tables_->pair; }

std::vector<AddedTokenFinder::Entry> Tokenizer::added_tokens() const {
  std::vector<AddedTokenFinder::Entry> tokens = tables_->raw_tokens.entries();
  for (AddedTokenFinder::Entry entry : tables_->normalized_tokens.entries()) {
    entry.token.text = tables_->spelling_of(entry.id);
    tokens.push_back(std::move(entry));
  }
  return tokens;
}

bool Tokenizer::same_vocabulary(const Tokenizer& other) const {
  const auto is_ordinary = [](const Tokenizer& tokenizer, TokenId id) {
    return id < tokenizer.size() && tokenizer.tables_->kinds[id] == TokenKind::ordinary;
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
  std::int64_t of_unigram = tables.unigram ? tables.unigram->memory_bytes() : 0;
  for (const Step& each : tables.normalizer) {
    const auto* mapping = std::get_if<step::MapCharacters>(&each);
    if (mapping != nullptr) of_unigram += mapping->map->memory_bytes();
  }
  return std::int64_t{sizeof(Tables)} + of_unigram + tables.bpe.memory_bytes() +
         tables.extra.memory_bytes() + std::ssize(tables.kinds) + tables.bytes.memory_bytes() +
         tables.raw_tokens.memory_bytes() + tables.normalized_tokens.memory_bytes() +
         (tables.longest_match ? tables.longest_match->memory_bytes() : 0);
}

}  // namespace plait::text
