#include "text/own_classes.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace plait::text {
namespace {

std::vector<std::string_view> spellings_in(const Vocabulary& vocabulary) {
  std::vector<std::string_view> spellings(vocabulary.size());
  for (TokenId id = 0; id < vocabulary.size(); ++id) spellings[id] = vocabulary[id];
  return spellings;
}

// Each gets an id of its own, even if an ordinary token has its spelling.
void append_special_tokens(const std::vector<std::string>& texts, TokenizerSpec& spec) {
  std::vector<std::string_view> spellings = spellings_in(spec.bpe.vocabulary);
  for (const std::string& text : texts) {
    spellings.emplace_back(text);
    spec.added_tokens.push_back({.text = text, .special = true});
  }
  spec.bpe.vocabulary = Vocabulary(spellings);
}

}  // namespace

void finish_qwen_tokenizer(TokenizerSpec& spec) {
  constexpr int kExtras = 205;
  std::vector<std::string> texts = {"<|endoftext|>", "<|im_start|>", "<|im_end|>"};
  for (int extra = 0; extra < kExtras; ++extra) texts.push_back(fmt::format("<|extra_{}|>", extra));
  append_special_tokens(texts, spec);
  spec.normalizer.emplace_back(step::NormalizeUnicode{.compose = true, .recent_characters = true});
  spec.named_tokens["eos_token"] = texts[0];
}

void finish_chatglm_tokenizer(TokenizerSpec& spec) {
  if (!spec.bpe.vocabulary.find("[gMASK]")) {
    append_special_tokens({"[MASK]", "[gMASK]", "[sMASK]", "sop", "eop", "<|system|>", "<|user|>",
                           "<|assistant|>", "<|observation|>"},
                          spec);
  }
  // Its chat template spells the first, but "philosophy" and "people" must stay words.
  for (const char* text : {"sop", "eop"}) {
    spec.added_tokens.push_back({.text = text, .special = true, .single_word = true});
  }
  spec.prefix = {"[gMASK]", "sop"};
}

void finish_glm4_tokenizer(TokenizerSpec& spec) {
  append_special_tokens(
      {"<|endoftext|>", "[MASK]", "[gMASK]", "[sMASK]", "<sop>", "<eop>", "<|system|>", "<|user|>",
       "<|assistant|>", "<|observation|>", "<|begin_of_image|>", "<|end_of_image|>",
       "<|begin_of_video|>", "<|end_of_video|>"},
      spec);
  spec.prefix = {"[gMASK]", "<sop>"};
}

void respell_pieces(const std::map<std::int64_t, AddedToken>& added, TokenizerSpec& spec) {
  const Vocabulary& old = spec.bpe.vocabulary;
  std::vector<std::string_view> spellings = spellings_in(old);
  std::set<std::int64_t> changed;
  for (const auto& [id, token] : added) {
    if (id < 0 || id >= old.size() || token.text.empty() || old.find(token.text)) continue;
    spellings[id] = token.text;
    changed.insert(id);
  }
  if (changed.empty()) return;
  std::erase_if(spec.added_tokens, [&](const AddedToken& token) {
    return changed.contains(old.find(token.text).value_or(-1));
  });
  std::erase_if(spec.bpe.merges,
                [&](const BpeSpec::Merge& merge) { return changed.contains(merge.result); });
  spec.bpe.vocabulary = Vocabulary(spellings);
}

}  // namespace plait::text
