#include "text/gguf_vocabulary.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <tuple>

#include "base/error.h"
#include "base/utf8.h"
#include "text/gguf_encoders.h"
#include "text/hf/vocabulary_files.h"
#include "text/own_classes.h"
#include "text/rwkv_vocabulary.h"

namespace plait::text {
namespace {

enum class TokenType { normal = 1, unknown, control, user_defined, unused, byte };

// A GGUF file does not hold its pre-tokenizer, but names it in tokenizer.ggml.pre.
struct PreTokenizer {
  std::string_view names;                    // Separated by spaces.
  std::array<std::string_view, 6> patterns;  // Each splits the words that those before it made.
  bool ignore_merges = false;                // A word that is in the vocabulary is its own token.
  bool adds_bos = false;                     // The default for add_bos_token.
  bool composes = false;                     // The model's tokenizer.json normalizes to NFC.
};

constexpr std::string_view kQwen35Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}|)"
    R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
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

// The names are grouped by the rules that llama.cpp gives them.
constexpr PreTokenizer kPreTokenizers[] = {
    {.names = "gpt-2 phi-2 gigachat a.x-4.0 mellum exaone4 jais trillion granite-docling jina-es "
              "jina-de jina-v1-en jina-v2-es jina-v2-de jina-v2-code roberta-bpe",
     .patterns = {kGpt2Words}},
    {.names = "olmo mpt modern-bert", .patterns = {kGpt2Words}, .composes = true},
    {.names = "dbrx smaug-bpe chatglm-bpe", .patterns = {kLlama3Words}},
    {.names = "glm4 glm5", .patterns = {kLlama3Words}, .ignore_merges = true},
    {.names = "llama-bpe llama3 llama-v3 falcon3 falcon-h1 lfm2 midm-2.0 jina-v5-nano",
     .patterns = {kLlama3Words},
     .ignore_merges = true,
     .adds_bos = true},
    {.names = "gpt-4o llama4 kanana2 talkie minimax-m2", .patterns = {kGpt4oWords}},
    {.names = "inkling2 granite-embed-multi-97m", .patterns = {kGpt4oWords}, .ignore_merges = true},
    {.names = "kimi-k2", .patterns = {kKimiWords}, .ignore_merges = true},
    {.names = "tekken pixtral nemotron-3.5-embed",
     .patterns = {kTekkenWords},
     .ignore_merges = true,
     .adds_bos = true},
    {.names = "qwen2 deepseek-r1-qwen", .patterns = {kQwen2Words}, .composes = true},
    {.names = "qwen35", .patterns = {kQwen35Words}, .composes = true},
    {.names = "stablelm2 megrez kormo f2llmv2 domyn-edge hunyuan solar-open grok-2",
     .patterns = {kQwen2Words}},
    {.names = "smollm starcoder refact command-r codeshell exaone minerva-7b mellum2",
     .patterns = {R"(\p{N})", kGpt2Words}},
    {.names = "deepseek-coder",
     .patterns = {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", kDeepSeekOtherScripts, R"(\p{N})"}},
    {.names = "deepseek-llm",
     .patterns = {R"([\r\n])", kDeepSeekCasedWords, kDeepSeekPunctuation, R"((?<!\s)\s++$)",
                  kDeepSeekOtherScripts, R"(\p{N}+)"}},
    {.names = "deepseek-v3 hunyuan-dense hy_v4 joyai-llm",
     .patterns = {R"(\p{N}{1,3})", R"([\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+)", kDeepSeek3Words}},
};

const PreTokenizer& find_pre_tokenizer(const std::string& pre) {
  if (pre.empty()) fail("it has no tokenizer.ggml.pre, so it needs to be converted again");
  std::string known;
  for (const PreTokenizer& each : kPreTokenizers) {
    const std::string names = fmt::format(" {} ", each.names);
    if (pre.find(' ') == pre.npos && names.find(" " + pre + " ") != names.npos) return each;
    known.append(" ").append(each.names);
  }
  fail(
      "tokenizer.ggml.pre is \"{:.60}\", which plait does not support. Name the Hugging Face "
      "model that it was converted from. plait supports{}",
      pre, known);
}

// Conversion keeps only one of a model's end ids, and often gives the others the wrong token type.
// So llama.cpp knows them by their spelling, and makes each a control token whatever its type.
constexpr std::string_view kEndSpellings[] = {
    "<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>",
    "<|end|>", "<|return|>", "<|call|>", "<|calls|>", "<|flush|>", "<end_of_turn>",
    "<end_of_utterance>", "<eos>", "</s>", "<EOT>", "_<EOT>", "[EOT]", "[EOS]", "<turn|>",
    "<|tool_response>", "<｜end▁of▁sentence｜>", "[e~[", "<|ifm|im_end|>",
    // In fill-in-the-middle, padding or the start of another file or repository ends the text.
    "<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]", "<|fim_repo|>", "<|repo_name|>",
    "<fim-repo>", "<REPO>", "<reponame>", "<|file_sep|>", "<|plamo:file_separator|>"};

// These end nothing, but llama.cpp corrects their type too.
constexpr std::string_view kInfillSpellings[] = {
    "<|fim_prefix|>", "<|fim_suffix|>",  "<|fim_middle|>", "<fim_prefix>",
    "<fim_suffix>",   "<fim_middle>",    "<fim-prefix>",   "<fim-suffix>",
    "<fim-middle>",   "<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"};

// The converter makes these user-defined, so that llama.cpp's parser of answers can see them.
constexpr std::string_view kGemma4Controls[] = {"<|channel>",   "<channel|>",       "<|tool_call>",
                                                "<tool_call|>", "<tool_response|>", R"(<|"|>)"};

void correct_control_types(const GgufVocabulary& file, std::vector<TokenType>& types) {
  // </s> is also an HTML tag. Gemma has a token for each common tag, and in Qwen a merge makes this
  // one. llama.cpp ends a reply there too, but these models were trained on it as ordinary text.
  const bool has_html_tag = (std::ranges::count(file.tokens, "</blockquote>") > 0 &&
                             std::ranges::count(file.tokens, "<eos>") > 0) ||
                            std::ranges::count(file.merges, "</s >") > 0;
  for (size_t id = 0; id < types.size(); ++id) {
    const std::string_view token = file.tokens[id];
    if (!token.ends_with('>') && !token.starts_with('[')) continue;
    if (token == "</s>" && has_html_tag) continue;
    if (file.model == "gemma4" && std::ranges::count(kGemma4Controls, token) > 0) {
      types[id] = TokenType::control;
    }
    if (std::ranges::count(kEndSpellings, token) + std::ranges::count(kInfillSpellings, token) >
        0) {
      types[id] = TokenType::control;
    }
  }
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
  correct_control_types(file, types);
  return types;
}

void add_tokens(const GgufVocabulary& file, const std::vector<TokenType>& types,
                TokenizerSpec& spec) {
  std::vector<std::string> word_pieces;
  for (size_t id = 0; file.model == "bert" && id < types.size(); ++id) {
    word_pieces.push_back(word_piece_spelling(file.tokens[id], types[id] == TokenType::control));
  }
  const std::vector<std::string>& tokens = word_pieces.empty() ? file.tokens : word_pieces;
  std::vector<std::string_view> spellings(types.size());
  for (size_t id = 0; id < types.size(); ++id) {
    const std::string& token = tokens[id];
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
  for (const auto& [role, id] : file.named_ids) spec.named_tokens[role] = tokens[id];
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

void add_listed_merges(const GgufVocabulary& file, TokenizerSpec& spec) {
  spec.bpe.merges.reserve(file.merges.size());
  for (const std::string& merge : file.merges) hf::add_merge_line(merge, spec.bpe);
}

void make_sentencepiece(const GgufVocabulary& file, const std::vector<TokenType>& types,
                        TokenizerSpec& spec) {
  const std::string space = "▁";
  const bool lists_merges = file.model == "gemma4";
  if (lists_merges) {
    add_listed_merges(file, spec);
  } else {
    spec.bpe.merges = merges_by_score(file, types, spec.bpe.vocabulary);
  }
  spec.bpe.byte_fallback = true;
  spec.bpe.fuse_unknown = true;
  if (const auto unknown = spec.named_tokens.find("unk_token");
      unknown != spec.named_tokens.end()) {
    spec.bpe.unknown = spec.bpe.vocabulary.find(unknown->second);
  }
  spec.decoding = {.byte_tokens = true, .space_symbol = space};
  if (file.add_space_prefix.value_or(!lists_merges)) {
    spec.normalizer.emplace_back(step::Prepend{.text = space});
    spec.decoding.leading_space = Decoding::LeadingSpace::one_dropped;
  }
  spec.normalizer.emplace_back(step::Replace{Pattern::literal(" "), space});
}

void make_byte_level(const GgufVocabulary& file, const PreTokenizer& rules, TokenizerSpec& spec) {
  add_listed_merges(file, spec);
  spec.bpe.ignore_merges = rules.ignore_merges;
  spec.decoding = {.spelled_bytes = true, .plain_added_tokens = true};
  if (file.nfc.value_or(rules.composes)) {
    spec.normalizer.emplace_back(step::NormalizeUnicode{.compose = true});
  }
  if (file.add_space_prefix.value_or(false)) {
    spec.pre_tokenizer.emplace_back(step::Prepend{.text = " ", .unless_present = true});
  }
  for (const std::string_view pattern : rules.patterns) {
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

TokenizerSpec make_rwkv_world(const GgufVocabulary& file) {
  const std::vector<TokenType> types = read_types(file);
  std::vector<std::string> tokens = unescape_rwkv_tokens(file.tokens);
  for (size_t id = 0; id < types.size(); ++id) {
    if (types[id] == TokenType::unused) tokens[id].clear();
  }
  TokenizerSpec spec = make_rwkv_spec(std::move(tokens), file.tokens[0]);
  if (file.add_bos_token.value_or(false)) spec.prefix = {file.tokens[0]};
  return spec;
}

std::string token_to_add(const TokenizerSpec& spec, const std::string& role) {
  const auto found = spec.named_tokens.find(role);
  if (found == spec.named_tokens.end()) fail("every text gets a {}, but none is named", role);
  return found->second;
}

}  // namespace

TokenizerSpec make_spec(const GgufVocabulary& vocabulary) {
  if (vocabulary.model == "rwkv") return make_rwkv_world(vocabulary);
  constexpr std::string_view kModels[] = {"bert", "gemma4", "gpt2", "llama", "t5"};
  if (std::ranges::count(kModels, vocabulary.model) == 0) {
    fail(
        "tokenizer.ggml.model is \"{:.60}\", which plait does not support. It supports bert, "
        "gemma4, "
        "gpt2, llama, rwkv and t5",
        vocabulary.model);
  }
  TokenizerSpec spec;
  const std::vector<TokenType> types = read_types(vocabulary);
  add_tokens(vocabulary, types, spec);
  bool adds_bos = true;
  if (vocabulary.model == "llama" || vocabulary.model == "gemma4") {
    make_sentencepiece(vocabulary, types, spec);
  } else if (vocabulary.model == "bert") {
    make_word_piece(vocabulary, spec);
  } else if (vocabulary.model == "t5") {
    check_length("scores", vocabulary.scores, vocabulary);
    make_unigram(vocabulary, spec);
  } else {
    const PreTokenizer& rules = find_pre_tokenizer(vocabulary.pre);
    make_byte_level(vocabulary, rules, spec);
    adds_bos = rules.adds_bos;
  }
  if (vocabulary.is_of_encoder()) {
    frame_for_encoder(vocabulary, spec);
    return spec;
  }
  if (vocabulary.architecture == "phi3" && vocabulary.model == "llama") strip_as_phi3(spec);
  if (vocabulary.pre == "chatglm-spm") finish_chatglm_tokenizer(spec);
  // Gemma 4's first files say that it takes none, but it gives nonsense without.
  if (vocabulary.add_bos_token.value_or(adds_bos) || vocabulary.model == "gemma4") {
    spec.prefix = {token_to_add(spec, "bos_token")};
  }
  if (vocabulary.add_eos_token.value_or(false)) spec.suffix = {token_to_add(spec, "eos_token")};
  return spec;
}

std::vector<TokenId> gguf_end_ids(const Tokenizer& tokenizer) {
  // In gpt-oss's format and its like, <|end|> closes a message but not the reply.
  const bool has_channels = (tokenizer.find("<|call|>") || tokenizer.find("<|calls|>")) &&
                            (tokenizer.find("<|return|>") || tokenizer.find("<|flush|>"));
  std::vector<TokenId> ids;
  for (const std::string_view spelling : kEndSpellings) {
    if (spelling == "<|end|>" && has_channels) continue;
    const auto id = tokenizer.find(spelling);
    if (id && tokenizer.is_special(*id)) ids.push_back(*id);
  }
  return ids;
}

}  // namespace plait::text
