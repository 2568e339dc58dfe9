#include "text/gguf_vocabulary.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <tuple>

#include "base/error.h"
#include "base/utf8.h"
#include "text/hf/vocabulary_files.h"

namespace plait::text {
namespace {

enum class TokenType { normal = 1, unknown, control, user_defined, unused, byte };

// A file only names the way that its text is cut into words.
struct WordSplitting {
  std::array<std::string_view, 3> names;
  std::array<std::string_view, 6> patterns;  // Applied in turn.
  bool whole_words_first = false;            // A word in the vocabulary is not merged.
  bool adds_bos = false;                     // Unless the file says.
  bool composes = false;                     // NFC, which the model's tokenizer.json has.
};

constexpr std::string_view kLlama3Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kTekkenWords =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|)"
    R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kGpt4oWords =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kDeepSeek3Words =
    R"([!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+|)"
    R"( ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kDeepSeekCasedWords =
    R"(\s?(?:(?![\x{560}-\x{588}\x{10C7}-\x{10FF}\x{1C80}-\x{1C88}\x{2D00}-\x{2D2D})"
    R"(\x{A790}-\x{A7FA}\x{AB30}-\x{AB68}\x{10570}-\x{105BC}\x{16E40}-\x{16E7F})"
    R"(\x{1D400}-\x{1DF1E}])[\p{Lu}\p{Ll}\p{Lt}])++)";
constexpr std::string_view kDeepSeekPunctuation =
    R"(\s?[!-/:-~\x{FF01}-\x{FF0F}\x{FF1A}-\x{FF5E}\x{2018}-\x{201F}\x{3000}-\x{3002}]+)";
constexpr std::string_view kDeepSeekOtherScripts = R"([\x{800}-\x{9FA5}\x{AC00}-\x{D7FF}]+)";

constexpr WordSplitting kSplittings[] = {
    {.names = {"gpt-2"}, .patterns = {kGpt2Words}},
    {.names = {"olmo", "mpt"}, .patterns = {kGpt2Words}, .composes = true},
    {.names = {"dbrx", "smaug-bpe"}, .patterns = {kLlama3Words}},
    {.names = {"gpt-4o"}, .patterns = {kGpt4oWords}},
    {.names = {"llama-bpe", "llama3", "llama-v3"},
     .patterns = {kLlama3Words},
     .whole_words_first = true,
     .adds_bos = true},
    {.names = {"tekken"}, .patterns = {kTekkenWords}, .whole_words_first = true, .adds_bos = true},
    {.names = {"qwen2", "deepseek-r1-qwen"}, .patterns = {kQwen2Words}, .composes = true},
    {.names = {"smollm", "starcoder", "refact"}, .patterns = {R"(\p{N})", kGpt2Words}},
    {.names = {"deepseek-coder"},
     .patterns = {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", kDeepSeekOtherScripts, R"(\p{N})"}},
    {.names = {"deepseek-llm"},
     .patterns = {R"([\r\n])", kDeepSeekCasedWords, kDeepSeekPunctuation, R"((?<!\s)\s++$)",
                  kDeepSeekOtherScripts, R"(\p{N}+)"}},
    {.names = {"deepseek-v3"},
     .patterns = {R"(\p{N}{1,3})", R"([\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+)", kDeepSeek3Words}},
};

const WordSplitting& find_splitting(const std::string& pre) {
  std::string known;
  for (const WordSplitting& splitting : kSplittings) {
    for (const std::string_view name : splitting.names) {
      if (name.empty()) continue;
      if (name == pre) return splitting;
      known.append(known.empty() ? "" : ", ").append(name);
    }
  }
  if (pre.empty()) fail("it has no tokenizer.ggml.pre, so it needs to be converted again");
  fail("tokenizer.ggml.pre is \"{:.60}\", which plait does not support. It supports {}", pre,
       known);
}

void check_length(std::string_view key, const std::vector<float>& list,
                  const GgufVocabulary& file) {
  if (list.size() == file.tokens.size()) return;
  fail("tokenizer.ggml.{} has {} values for {} tokens", key, list.size(), file.tokens.size());
}

std::vector<TokenType> read_types(const GgufVocabulary& file) {
  if (file.tokens.empty()) fail("it has no tokenizer.ggml.tokens");
  std::vector<TokenType> types(file.tokens.size(), TokenType::normal);
  if (!file.token_types.empty()) check_length("token_type", file.token_types, file);
  for (size_t id = 0; id < file.token_types.size(); ++id) {
    const float type = file.token_types[id];
    if (!(type >= 1 && type <= 6)) fail("token {} has the unknown type {}", id, type);
    types[id] = static_cast<TokenType>(static_cast<int>(type));
  }
  for (const auto& [role, id] : file.named_ids) {
    if (id >= std::ssize(types)) fail("its {} is {}, but it has {} tokens", role, id, types.size());
    if (role == "eos_token" || types[id] == TokenType::unused) types[id] = TokenType::control;
  }
  return types;
}

void add_tokens(const GgufVocabulary& file, const std::vector<TokenType>& types,
                TokenizerSpec& spec) {
  std::vector<std::string_view> spellings(types.size());
  for (size_t id = 0; id < types.size(); ++id) {
    const std::string& token = file.tokens[id];
    if (types[id] == TokenType::unused) continue;
    if (utf8::repair(token) != token) fail("token {} is not UTF-8", id);
    spellings[id] = token;
    if (types[id] == TokenType::normal || types[id] == TokenType::byte) continue;
    spec.added_tokens.push_back({.text = token, .special = types[id] != TokenType::user_defined});
  }
  // The list is padded to the embedding's size, and padding must not be sampled.
  while (!spellings.empty() && spellings.back().empty()) spellings.pop_back();
  if (spellings.empty()) fail("none of its tokens is in use");
  spec.bpe.vocabulary = Vocabulary(spellings);
  for (const auto& [role, id] : file.named_ids) spec.named_tokens[role] = file.tokens[id];
}

// SentencePiece joins the two neighbours that make the token with the best score. So every way of
// cutting a token in two is a merge. Among equals, the longer left side grows first.
std::vector<BpeSpec::Merge> merges_by_score(const GgufVocabulary& file,
                                            const std::vector<TokenType>& types,
                                            const Vocabulary& vocabulary) {
  constexpr size_t kMaxTokenLength = 512;
  constexpr size_t kMaxMerges = 1 << 22;
  check_length("scores", file.scores, file);
  std::vector<BpeSpec::Merge> merges;
  for (TokenId id = 0; id < vocabulary.size(); ++id) {
    if (types[id] != TokenType::normal) continue;
    const std::string_view token = vocabulary[id];
    if (std::isnan(file.scores[id])) fail("the score of token {} is not a number", id);
    if (token.size() > kMaxTokenLength) fail("token {} has over {} bytes", id, kMaxTokenLength);
    for (size_t cut = 1; cut < token.size(); ++cut) {
      const auto left = vocabulary.find(token.substr(0, cut));
      const auto right = left ? vocabulary.find(token.substr(cut)) : std::nullopt;
      if (left && right) merges.push_back({*left, *right, id});
    }
    if (merges.size() > kMaxMerges) fail("its tokens imply over {} merges", kMaxMerges);
  }
  std::ranges::sort(merges, std::greater{}, [&](const BpeSpec::Merge& merge) {
    return std::tuple(file.scores[merge.result], vocabulary[merge.left].size(),
                      vocabulary[merge.right].size(), -merge.result);
  });
  return merges;
}

void make_sentencepiece(const GgufVocabulary& file, const std::vector<TokenType>& types,
                        TokenizerSpec& spec) {
  const std::string space = "▁";
  spec.bpe.merges = merges_by_score(file, types, spec.bpe.vocabulary);
  spec.bpe.byte_fallback = true;
  spec.bpe.fuse_unknown = true;
  if (const auto unknown = spec.named_tokens.find("unk_token");
      unknown != spec.named_tokens.end()) {
    spec.bpe.unknown = spec.bpe.vocabulary.find(unknown->second);
  }
  spec.decoding = {.byte_tokens = true, .space_symbol = space};
  if (file.add_space_prefix.value_or(true)) {
    spec.normalizer.emplace_back(step::Prepend{.text = space});
    spec.decoding.leading_space = Decoding::LeadingSpace::one_dropped;
  }
  spec.normalizer.emplace_back(step::Replace{Pattern::literal(" "), space});
}

void make_byte_level(const GgufVocabulary& file, const WordSplitting& splitting,
                     TokenizerSpec& spec) {
  spec.bpe.merges.reserve(file.merges.size());
  for (const std::string& merge : file.merges) hf::add_merge_line(merge, spec.bpe);
  spec.bpe.ignore_merges = splitting.whole_words_first;
  spec.decoding = {.spelled_bytes = true, .plain_added_tokens = true};
  if (splitting.composes) spec.normalizer.emplace_back(step::NormalizeUnicode{.compose = true});
  if (file.add_space_prefix.value_or(false)) {
    spec.pre_tokenizer.emplace_back(step::Prepend{.text = " ", .unless_present = true});
  }
  for (const std::string_view pattern : splitting.patterns) {
    if (!pattern.empty()) spec.pre_tokenizer.emplace_back(step::Split{Pattern::regex(pattern)});
  }
  spec.pre_tokenizer.emplace_back(step::SpellBytes{});
}

// Files do not say which tokens take the white space after them, and Phi-3's template relies on it.
void strip_as_phi3(TokenizerSpec& spec) {
  for (AddedToken& token : spec.added_tokens) {
    token.strip_right =
        token.text != "<unk>" && token.text != "<s>" && token.text != "<|endoftext|>";
  }
}

std::string token_to_add(const TokenizerSpec& spec, const std::string& role) {
  const auto found = spec.named_tokens.find(role);
  if (found == spec.named_tokens.end()) fail("every text gets a {}, but none is named", role);
  return found->second;
}

}  // namespace

TokenizerSpec make_spec(const GgufVocabulary& vocabulary) {
  if (vocabulary.model != "gpt2" && vocabulary.model != "llama") {
    fail(
        "tokenizer.ggml.model is \"{:.60}\", which plait does not support. It supports gpt2, llama",
        vocabulary.model);
  }
  TokenizerSpec spec;
  const std::vector<TokenType> types = read_types(vocabulary);
  add_tokens(vocabulary, types, spec);
  bool adds_bos = true;
  if (vocabulary.model == "llama") {
    make_sentencepiece(vocabulary, types, spec);
  } else {
    const WordSplitting& splitting = find_splitting(vocabulary.pre);
    make_byte_level(vocabulary, splitting, spec);
    adds_bos = splitting.adds_bos;
  }
  if (vocabulary.architecture == "phi3" && vocabulary.model == "llama") strip_as_phi3(spec);
  if (vocabulary.add_bos_token.value_or(adds_bos)) spec.prefix = {token_to_add(spec, "bos_token")};
  if (vocabulary.add_eos_token.value_or(false)) spec.suffix = {token_to_add(spec, "eos_token")};
  return spec;
}

}  // namespace plait::text
