#include "text/hf/bert_parts.h"

#include <climits>

#include "text/bert_steps.h"
#include "text/hf/fields.h"

namespace plait::text::hf {
namespace {

TokenId find_unknown(const Vocabulary& vocabulary, const std::string& spelling) {
  const auto id = vocabulary.find(spelling);
  if (!id) fail("the vocabulary lacks its unknown token, \"{}\"", spelling);
  return *id;
}

}  // namespace

step::NormalizeBert read_bert_normalizer(const Json& settings) {
  const bool lowercase = flag(settings, "lowercase", true);
  return {.clean = flag(settings, "clean_text", true),
          .pad_ideographs = flag(settings, "handle_chinese_chars", true),
          .strip_accents = flag(settings, "strip_accents", lowercase),
          .lowercase = lowercase};
}

WordPieceSpec read_word_piece_model(const Json& model, const Vocabulary& vocabulary) {
  WordPieceSpec spec{find_unknown(vocabulary, string_at(model, "unk_token", "[UNK]")),
                     string_at(model, "continuing_subword_prefix", "##")};
  if (const Json& max = member(model, "max_input_chars_per_word"); !max.is_null()) {
    if (!max.is_number_unsigned() || max.get<double>() > INT_MAX) {
      fail("\"max_input_chars_per_word\" must be a whole number from 0 to {}", INT_MAX);
    }
    spec.max_characters = max.get<int>();
  }
  return spec;
}

Decoding read_word_piece_decoder(const Json& settings) {
  return {.space_before_tokens = true,
          .continuation = string_at(settings, "prefix", "##"),
          .attach_punctuation = flag(settings, "cleanup", true),
          .leading_space = Decoding::LeadingSpace::one_dropped};
}

void add_bert_steps(const Json& config, TokenizerSpec& spec) {
  const bool lowercase = flag(config, "do_lower_case", true);
  spec.normalizer.emplace_back(
      step::NormalizeBert{.clean = true,
                          .pad_ideographs = flag(config, "tokenize_chinese_chars", true),
                          .strip_accents = flag(config, "strip_accents", lowercase),
                          .lowercase = lowercase});
  add_bert_pre_tokenizer(spec.pre_tokenizer);
  spec.decoding = read_word_piece_decoder(Json::object());
}

void add_bert_tokens(Framing framing, TokenizerSpec& spec) {
  const auto unknown = spec.named_tokens.find("unk_token");
  if (unknown == spec.named_tokens.end()) fail("it has no unk_token");
  spec.word_piece = WordPieceSpec{find_unknown(spec.bpe.vocabulary, unknown->second)};
  frame_with_named_tokens(framing, spec);
}

}  // namespace plait::text::hf
