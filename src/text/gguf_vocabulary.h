// Builds a tokenizer from the lists that a GGUF file holds.
#pragma once
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "text/spec.h"
#include "text/tokenizer.h"

namespace plait::text {

// The keys under tokenizer.ggml, as they are in the file.
struct GgufVocabulary {
  std::string architecture;  // The one key from under `general`.
  std::string model;
  std::string pre;
  std::vector<std::string> tokens;
  std::vector<float> token_types;
  std::vector<float> scores;
  std::vector<std::string> merges;
  std::map<std::string, TokenId> named_ids;  // By role, such as "bos_token". None is negative.
  std::optional<bool> add_bos_token;
  std::optional<bool> add_eos_token;
  std::optional<bool> add_space_prefix;
  std::optional<bool> nfc;        // The value of normalizer.nfc.
  std::optional<bool> lowercase;  // These two are also under `normalizer`.
  std::optional<bool> strip_accents;
  std::string character_map;  // The value of precompiled_charsmap.

  // An encoder's texts stand between its cls_token and its sep_token.
  bool is_of_encoder() const { return architecture.ends_with("bert"); }
};

// Errors are clauses, for the caller to put after the file's name.
TokenizerSpec make_spec(const GgufVocabulary& vocabulary);

// The tokens that end a reply in llama.cpp because of their spelling.
std::vector<TokenId> gguf_end_ids(const Tokenizer& tokenizer);

}  // namespace plait::text
