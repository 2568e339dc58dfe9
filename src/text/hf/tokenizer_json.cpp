#include "text/hf/tokenizer_json.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/base64.h"
#include "text/bert_steps.h"
#include "text/character_map.h"
#include "text/hf/bert_parts.h"
#include "text/hf/fields.h"
#include "text/hf/known_keys.h"
#include "text/hf/post_processor.h"
#include "text/hf/vocabulary_files.h"
#include "text/pipeline.h"

namespace plait::text::hf {
namespace {

using Matches = step::Split::Matches;

constexpr std::string_view kDialectMarks[] = {"^",  "$",  "}+",  "}?",  "{,",  "&&",  "--",
                                              "~~", "[:", "(?m", "(?s", "(?x", "(?U", "(?i)"};

struct Part {
  std::string type;
  const Json& settings;
};

// Any component may be absent, or a Sequence that lists others under `list_key`.
void flatten(const Json& component, const char* list_key, std::vector<Part>& parts) {
  if (component.is_null()) return;
  std::string type = string_at(component, "type");
  if (type == "Sequence") {
    for (const Json& item : list_at(component, list_key)) flatten(item, list_key, parts);
    return;
  }
  constexpr std::size_t kMaxParts = Pipeline::kMaxSteps / 3;  // A part takes up to three steps.
  if (parts.size() == kMaxParts) fail("it has more than {} {}", kMaxParts, list_key);
  parts.push_back({std::move(type), component});
}

std::vector<Part> parts_of(const Json& root, const char* key, const char* list_key) {
  std::vector<Part> parts;
  flatten(member(root, key), list_key, parts);
  return parts;
}

// Whether a pattern has nothing that Rust's fancy-regex may read otherwise than Oniguruma: anchors,
// flags, word and hex classes, operations on classes, or a quantifier after an interval.
bool means_the_same_in_oniguruma(const std::string& source) {
  for (std::size_t at = 0; at < source.size(); ++at) {
    const std::string_view rest = std::string_view(source).substr(at);
    const auto starts = [&](std::string_view text) { return rest.starts_with(text); };
    if (starts("\\p{") || starts("\\P{")) {
      at = std::min(source.find('}', at), source.size());
    } else if (starts("\\")) {
      if (rest.substr(1, 1).find_first_of("bBhHwWZ<>") != rest.npos) return false;
      ++at;
    } else if (starts("[^")) {
      ++at;
    } else if (std::ranges::any_of(kDialectMarks, starts)) {
      return false;
    }
  }
  return true;
}

Pattern read_pattern(const Json& settings) {
  const Json& pattern = member(settings, "pattern");
  if (!pattern.contains("Regex")) return Pattern::literal(string_at(pattern, "String"));
  const Json& regex = member(pattern, "Regex");
  if (!regex.is_object()) return Pattern::regex(string_at(pattern, "Regex"));
  const std::string source = string_at(regex, "pattern");
  const std::string syntax = string_at(regex, "syntax", "fancy_regex");
  if (syntax != "oniguruma" && !(syntax == "fancy_regex" && means_the_same_in_oniguruma(source))) {
    fail(
        "the pattern {:.80} is not supported in the syntax {:.40}. Write it in the syntax "
        "oniguruma",
        source, syntax);
  }
  return Pattern::regex(source);
}

Matches read_behavior(const Json& settings) {
  const std::string name = string_at(settings, "behavior", "Isolated");
  if (name == "Isolated") return Matches::isolated;
  if (name == "Removed") return Matches::removed;
  if (name == "Contiguous") return Matches::contiguous;
  if (name == "MergedWithPrevious") return Matches::merged_with_previous;
  if (name == "MergedWithNext") return Matches::merged_with_next;
  fail("the split behavior {} is not supported", name);
}

std::string checked_prepend_scheme(std::string scheme) {
  if (scheme != "always" && scheme != "first" && scheme != "never") {
    fail("the prepend_scheme {} is not supported", scheme);
  }
  return scheme;
}

std::string read_prepend_scheme(const Json& settings) {
  if (!flag(settings, "add_prefix_space", true)) return "never";  // Older files say it this way.
  return checked_prepend_scheme(string_at(settings, "prepend_scheme", "always"));
}

void add_metaspace(const std::string& symbol, const std::string& scheme, std::vector<Step>& steps) {
  steps.emplace_back(step::Replace{Pattern::literal(" "), symbol});
  if (scheme == "never") return;
  steps.emplace_back(
      step::Prepend{.text = symbol, .unless_present = true, .only_at_start = scheme == "first"});
}

void add_normalizer(const Part& part, bool is_version_2, std::vector<Step>& steps) {
  const auto& [type, settings] = part;
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    steps.emplace_back(
        step::NormalizeUnicode{type.ends_with('C'), type.starts_with("NFK"), is_version_2});
  } else if (type == "BertNormalizer") {
    steps.emplace_back(read_bert_normalizer(settings));
  } else if (type == "Precompiled") {
    const auto bytes = from_base64(string_at(settings, "precompiled_charsmap", ""));
    if (!bytes) fail("its precompiled_charsmap is not base64");
    if (bytes->empty()) return;
    steps.emplace_back(step::MapCharacters{std::make_shared<const CharacterMap>(*bytes)});
  } else if (type == "Lowercase") {
    steps.emplace_back(step::NormalizeBert{.lowercase = true});
  } else if (type == "Prepend") {
    steps.emplace_back(step::Prepend{string_at(settings, "prepend")});
  } else if (type == "Replace") {
    steps.emplace_back(step::Replace{read_pattern(settings), string_at(settings, "content")});
  } else if (type == "Strip") {
    if (flag(settings, "strip_left")) steps.emplace_back(step::Replace{Pattern::regex(R"(\A\s+)")});
    if (flag(settings, "strip_right")) {
      steps.emplace_back(step::Replace{Pattern::regex(R"((?<!\s)\s++\z)")});
    }
  } else {
    fail("the normalizer {} is not supported", type);
  }
}

// Version 2.0 has this part, which runs on each segment between added tokens, before it is split.
void add_piece_normalizer(const Json& settings, std::vector<Step>& steps) {
  if (settings.is_null()) return;
  const std::string type = string_at(settings, "type");
  if (type == "PrefixSpace") {
    steps.emplace_back(step::Prepend{.text = " ", .unless_present = true});
    return;
  }
  if (type != "Metaspace" ||
      string_at(settings, "whitespace_match", "only_space") != "only_space") {
    fail("the piece_normalizer {:.200} is not supported", dump_json(settings));
  }
  add_metaspace(string_at(settings, "replacement"),
                checked_prepend_scheme(string_at(settings, "prepend", "always")), steps);
}

void add_pre_tokenizer(const Part& part, std::vector<Step>& steps) {
  const auto& [type, settings] = part;
  if (type == "ByteLevel") {
    if (flag(settings, "add_prefix_space", true)) {
      steps.emplace_back(step::Prepend{.text = " ", .unless_present = true});
    }
    if (flag(settings, "use_regex", true)) {
      steps.emplace_back(step::Split{Pattern::regex(kGpt2Words)});
    }
    steps.emplace_back(step::SpellBytes{});
  } else if (type == "Metaspace") {
    const std::string symbol = string_at(settings, "replacement");
    add_metaspace(symbol, read_prepend_scheme(settings), steps);
    if (flag(settings, "split", true)) {
      steps.emplace_back(step::Split{Pattern::literal(symbol), Matches::merged_with_next});
    }
  } else if (type == "Split") {
    steps.emplace_back(
        step::Split{read_pattern(settings), read_behavior(settings), flag(settings, "invert")});
  } else if (type == "Digits") {
    // The package asks Rust's library, which has Unicode 17, and not its regular expressions.
    const Pattern digit = Pattern::regex(R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])");
    const bool each = flag(settings, "individual_digits");
    steps.emplace_back(step::Split{digit, each ? Matches::isolated : Matches::contiguous});
  } else if (type == "Punctuation") {
    steps.emplace_back(step::Split{punctuation_pattern(), read_behavior(settings)});
  } else if (type == "BertPreTokenizer") {
    add_bert_pre_tokenizer(steps);
  } else if (type == "WhitespaceSplit") {
    steps.emplace_back(step::Split{Pattern::regex(R"(\s)"), Matches::removed});
  } else {
    fail("the pre-tokenizer {} is not supported", type);
  }
}

// Text is streamed, so a decoder must act on each token alone, except to drop the first space.
Decoding read_decoding(const std::vector<Part>& parts) {
  using LeadingSpace = Decoding::LeadingSpace;
  if (parts.empty())
    return {.space_before_tokens = true, .leading_space = LeadingSpace::one_dropped};
  if (parts.size() == 1 && parts[0].type == "ByteLevel") return {.spelled_bytes = true};
  if (parts.size() == 1 && parts[0].type == "WordPiece") {
    return read_word_piece_decoder(parts[0].settings);
  }

  Decoding decoding;
  bool fused = false;
  for (const auto& [type, settings] : parts) {
    const bool is_first = &settings == &parts[0].settings;
    if (type == "Replace" && is_first && string_at(settings, "content") == " " &&
        member(settings, "pattern").contains("String")) {
      decoding.space_symbol = string_at(member(settings, "pattern"), "String");
    } else if (type == "Metaspace" && is_first) {
      decoding.space_symbol = string_at(settings, "replacement");
      if (read_prepend_scheme(settings) != "never") {
        decoding.leading_space = LeadingSpace::dropped_from_first_token;
      }
    } else if (type == "ByteFallback" && !fused) {
      decoding.byte_tokens = true;
    } else if (type == "Fuse") {
      fused = true;
    } else if (type == "Strip" && fused && decoding.leading_space == LeadingSpace::kept &&
               string_at(settings, "content") == " " && member(settings, "start") == 1 &&
               member(settings, "stop") == 0) {
      decoding.leading_space = LeadingSpace::one_dropped;
    } else {
      fail("the decoder {} is not supported in this form: {}", type, dump_json(settings));
    }
  }
  return decoding;
}

void read_unigram_settings(const Json& model, UnigramSpec& unigram) {
  unigram.byte_fallback = flag(model, "byte_fallback");
  const Json& unknown = member(model, "unk_id");
  if (unknown.is_null()) return;
  if (!unknown.is_number_unsigned() || unknown.get<std::uint64_t>() >= unigram.scores.size()) {
    fail("unk_id must be the id of a token");
  }
  unigram.unknown = unknown.get<TokenId>();
}

void read_model_settings(const Json& model, BpeSpec& bpe) {
  if (const Json& dropout = member(model, "dropout"); !dropout.is_null() && dropout != 0) {
    fail("dropout is not supported; set it to null");
  }
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!string_at(model, key, "").empty()) fail("{} is not supported", key);
  }
  bpe.byte_fallback = flag(model, "byte_fallback");
  bpe.fuse_unknown = flag(model, "fuse_unk");
  bpe.ignore_merges = flag(model, "ignore_merges");
  // Byte-level files may name an unknown token that they lack, since they never need it.
  bpe.unknown = bpe.vocabulary.find(string_at(model, "unk_token", ""));
}

}  // namespace

TokenizerSpec read_tokenizer_json(std::string text, UnknownKeys unknown) {
  TokenizerSpec spec;
  const Json root = parse_json(read_tokenizer_json_vocabulary(std::move(text), spec), "it");
  const std::string version = string_at(root, "version", "1.0");
  if (version != "1.0" && version != "2.0") {
    fail("its version is {:.40}, and plait reads 1.0 and 2.0. Update plait", version);
  }
  if (const Json& model = member(root, "model"); string_at(model, "type") == "WordPiece") {
    spec.word_piece = read_word_piece_model(model, spec.bpe.vocabulary);
  } else if (spec.unigram) {
    read_unigram_settings(model, *spec.unigram);
  } else {
    read_model_settings(model, spec.bpe);
  }
  for (const Json& token : list_at(root, "added_tokens")) {
    spec.added_tokens.push_back(read_added_token(token, false));
  }
  for (const Part& part : parts_of(root, "normalizer", "normalizers")) {
    add_normalizer(part, version == "2.0", spec.normalizer);
  }
  add_piece_normalizer(member(root, "piece_normalizer"), spec.pre_tokenizer);
  for (const Part& part : parts_of(root, "pre_tokenizer", "pretokenizers")) {
    add_pre_tokenizer(part, spec.pre_tokenizer);
  }
  for (const Part& part : parts_of(root, "post_processor", "processors")) {
    add_post_processor(part.type, part.settings, spec);
  }
  spec.decoding = read_decoding(parts_of(root, "decoder", "decoders"));
  // In version 2.0 the model itself turns bytes into their spellings, and back.
  if (flag(member(root, "model"), "byte_level")) {
    if (!member(root, "decoder").is_null() && !spec.decoding.spelled_bytes) {
      fail("a byte_level model is supported only with the decoder ByteLevel");
    }
    spec.pre_tokenizer.emplace_back(step::SpellBytes{});
    spec.decoding = {.spelled_bytes = true};
  }
  if (unknown == UnknownKeys::refused) refuse_unknown_pipeline_keys(root);
  return spec;
}

}  // namespace plait::text::hf
