// What a tokenizer consists of, whichever kind of file it came from. All its text is valid UTF-8.
#pragma once
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/types.h"
#include "text/pattern.h"
#include "text/vocabulary.h"

namespace plait::text {

class CharacterMap;

// The steps of normalizers and pre-tokenizers. Each runs on every segment that earlier ones made.
namespace step {

struct NormalizeUnicode {
  bool compose;        // True for NFC and NFKC.
  bool compatibility;  // True for NFKC and NFKD.
  // From its release 1.0 on, the `tokenizers` package also normalizes kNeverNormalized.
  bool recent_characters = false;
};

// BERT's normalizer. The parts that are on run in this order.
struct NormalizeBert {
  bool clean = false;           // Drops control characters, and makes all white space a space.
  bool pad_ideographs = false;  // Puts a space on each side of one.
  bool strip_accents = false;
  bool lowercase = false;
};

struct MapCharacters {
  std::shared_ptr<const CharacterMap> map;
};

struct Prepend {
  std::string text;
  bool unless_present = false;
  bool only_at_start = false;  // Prepends only to the first segment of the input.
};

struct Replace {
  Pattern pattern;
  std::string replacement;
};

struct Split {
  enum class Matches { isolated, removed, contiguous, merged_with_previous, merged_with_next };

  Pattern pattern;
  Matches matches = Matches::isolated;
  bool invert = false;  // Treats the text between matches as the matches.
};

struct SpellBytes {};  // See text/byte_spelling.h.

}  // namespace step

using Step = std::variant<step::NormalizeUnicode, step::NormalizeBert, step::MapCharacters,
                          step::Prepend, step::Replace, step::Split, step::SpellBytes>;

struct BpeSpec {
  struct Merge {
    TokenId left;
    TokenId right;
    TokenId result;
  };

  Vocabulary vocabulary;
  std::vector<Merge> merges;  // Earlier ones apply first.

  // A character outside the vocabulary becomes tokens such as <0xE9>, or else the unknown token, or
  // else nothing.
  bool byte_fallback = false;
  std::optional<TokenId> unknown;
  bool fuse_unknown = false;  // A run of such characters becomes one unknown token.

  bool ignore_merges = false;  // A word that is in the vocabulary is its own token.
};

struct WordPieceSpec {
  TokenId unknown = 0;
  std::string continuation = "##";  // Starts the spelling of each subword but the first.
  int max_characters = 100;         // A longer word is unknown.
};

struct UnigramSpec {
  std::vector<double> scores;  // By id.
  // A run of characters outside the vocabulary becomes tokens such as <0xE9>, or else this one.
  std::optional<TokenId> unknown;
  bool byte_fallback = false;
};

// The tokens around the two texts that a cross-encoder reads, as spellings or as ids.
template <class Token>
struct PairFrame {
  std::vector<Token> before;
  std::vector<Token> between;
  std::vector<Token> after;
  // If set, all that follows this many of `between` has the token type 1.
  std::optional<int> second_type_from;
};

// It is cut out before the steps run. If the vocabulary lacks it, it takes the next free id.
struct AddedToken {
  std::string text;
  bool special = false;
  bool normalized = false;   // Is looked for after the normalizer has run.
  bool single_word = false;  // Is not matched next to a letter or digit.
  bool strip_left = false;   // Takes the white space on that side with it.
  bool strip_right = false;
};

// How spellings become text.
struct Decoding {
  enum class LeadingSpace { kept, one_dropped, dropped_from_first_token };

  bool spelled_bytes = false;  // Undoes step::SpellBytes.
  bool byte_tokens = false;    // <0xE9> is that byte.
  bool space_before_tokens = false;
  std::string continuation;         // If not empty, a token drops this start, and gets no space.
  bool attach_punctuation = false;  // A token such as "." or "'s" gets no space.
  std::string space_symbol;         // Stands for a space, if not empty.
  LeadingSpace leading_space = LeadingSpace::kept;
  bool plain_added_tokens = false;  // No added token is decoded as spelled bytes.
};

struct TokenizerSpec {
  std::vector<AddedToken> added_tokens;  // If a text is repeated, its last settings hold.
  std::vector<Step> normalizer;          // Has no step::Split.
  std::vector<Step> pre_tokenizer;
  BpeSpec bpe;
  // Any of these three runs in place of the merges, on the same vocabulary.
  std::optional<WordPieceSpec> word_piece;
  std::optional<UnigramSpec> unigram;
  bool takes_longest_match = false;
  Decoding decoding;

  // `add_special_tokens` puts the tokens with these spellings around a text.
  std::vector<std::string> prefix;
  std::vector<std::string> suffix;
  std::optional<PairFrame<std::string>> pair;  // It is unset if the files give none that is usable.
  std::map<std::string, std::string> named_tokens;
};

// How GPT-2, Qwen2, Llama 3 and Mistral's Tekken find words. Some files name these patterns without
// holding them.
inline constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kQwen2Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kLlama3Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kTekkenWords =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|)"
    R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
// Kimi's is GPT-4o's with Han characters apart. Its classes of letters are written as what they are
// not, since PCRE2 cannot intersect classes. With `sc=`, the punctuation that Han uses is no Han.
inline constexpr std::string_view kKimiWords =
    R"([\p{sc=Han}\x{2EBF0}-\x{2EE5D}\x{31350}-\x{323AF}]+|)"
    R"([^\r\n\p{L}\p{N}]?[^\p{sc=Han}\p{Ll}\p{N}\p{P}\p{S}\p{Z}\p{C}]*)"
    R"([^\p{sc=Han}\p{Lu}\p{Lt}\p{N}\p{P}\p{S}\p{Z}\p{C}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"([^\r\n\p{L}\p{N}]?[^\p{sc=Han}\p{Ll}\p{N}\p{P}\p{S}\p{Z}\p{C}]+)"
    R"([^\p{sc=Han}\p{Lu}\p{Lt}\p{N}\p{P}\p{S}\p{Z}\p{C}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

}  // namespace plait::text
