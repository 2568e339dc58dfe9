#include "text/gguf_encoders.h"

#include <memory>

#include "base/error.h"
#include "base/json.h"
#include "text/character_map.h"
#include "text/encoder_steps.h"
#include "text/hf/bert_parts.h"

namespace plait::text {
namespace {

std::optional<TokenId> find_unknown_token(const TokenizerSpec& spec) {
  const auto named = spec.named_tokens.find("unk_token");
  if (named != spec.named_tokens.end()) return spec.bpe.vocabulary.find(named->second);
  const auto usual = spec.bpe.vocabulary.find("<unk>");
  return usual ? usual : spec.bpe.vocabulary.find("[UNK]");
}

}  // namespace

std::string word_piece_spelling(const std::string& token, bool is_control) {
  if (token.starts_with(kSpaceSymbol)) return token.substr(kSpaceSymbol.size());
  // Early files leave any token in brackets as it is.
  return is_control || (token.starts_with('[') && token.ends_with(']')) ? token : "##" + token;
}

void make_word_piece(const GgufVocabulary& file, TokenizerSpec& spec) {
  const auto unknown = find_unknown_token(spec);
  if (!unknown) fail("it names no unknown token");
  spec.word_piece = WordPieceSpec{*unknown};
  const bool lowercase = file.lowercase.value_or(true);
  hf::add_bert_steps(
      {{"do_lower_case", lowercase}, {"strip_accents", file.strip_accents.value_or(lowercase)}},
      spec);
}

void make_unigram(const GgufVocabulary& file, TokenizerSpec& spec) {
  spec.unigram = {.scores = {file.scores.begin(), file.scores.end()},
                  .unknown = find_unknown_token(spec),
                  .byte_fallback = spec.bpe.vocabulary.find("<0x00>").has_value()};
  if (!file.character_map.empty()) {
    spec.normalizer.emplace_back(
        step::MapCharacters{std::make_shared<const CharacterMap>(file.character_map)});
  }
  use_xlm_roberta_steps(file.add_space_prefix.value_or(true), spec);
}

// RoBERTa and XLM-RoBERTa are stored as BERT, and show only in their tokenizers.
void frame_for_encoder(const GgufVocabulary& file, TokenizerSpec& spec) {
  for (const auto& [role, other] :
       {std::pair{"cls_token", "bos_token"}, {"sep_token", "eos_token"}}) {
    const auto found = spec.named_tokens.find(other);
    if (found != spec.named_tokens.end()) spec.named_tokens.try_emplace(role, found->second);
  }
  const bool is_roberta = file.architecture == "bert" && !spec.word_piece;
  frame_with_named_tokens(is_roberta ? Framing::roberta : Framing::bert, spec);
}

}  // namespace plait::text
