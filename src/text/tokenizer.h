// Text to token ids and back.
#pragma once
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/types.h"
#include "text/added_tokens.h"

namespace plait::text {

class ControlTokens;
class MarkedText;

// It is immutable, so any number of threads may use one. Copies are cheap and share the tables.
class Tokenizer {
 public:
  // Reads tokenizer.json, or else vocab.json and merges.txt, vocab.txt, tokenizer.model or RWKV's
  // files, with tokenizer_config.json, special_tokens_map.json and added_tokens.json where they
  // exist.
  static Tokenizer load(const std::filesystem::path& folder);
  explicit Tokenizer(TokenizerSpec spec);

  // Special tokens spelled out in `text` always become their ids. `add_special_tokens` also puts
  // the model's own around it (usually a BOS): pass true for a raw prompt.
  // Bytes that are not UTF-8 are read as U+FFFD. Throws an Error if the model's patterns give up.
  // Needs up to about 20 bytes of memory for each byte of text.
  std::vector<TokenId> encode(std::string_view text, bool add_special_tokens) const;

  // Encodes a rendered chat. A control token that `control` does not allow its author is encoded as
  // plain text. If there is none such, the ids are those of encode(prompt.text(), false).
  std::vector<TokenId> encode_chat(const MarkedText& prompt, const ControlTokens& control) const;

  // The result is always valid UTF-8. For text that arrives a token at a time, see StreamDecoder.
  std::string decode(std::span<const TokenId> ids, bool skip_special_tokens = true) const;

  // Returns one more than the largest id. A model may have more embedding rows than this.
  TokenId size() const;

  // Returns what a token adds within a text: its leading space too, and perhaps only part of a
  // character. A special token gives its spelling; an id that has no token gives nothing.
  std::string_view token_bytes(TokenId id) const;
  bool is_special(TokenId id) const;

  // Finds a token by its spelling in the vocabulary, such as "<|im_end|>" or "Ġthe".
  std::optional<TokenId> find(std::string_view spelling) const;

  // Returns spellings by role, as chat templates name them: "bos_token", "eos_token",
  // "pad_token"...
  const std::map<std::string, std::string>& named_tokens() const;
  std::optional<TokenId> eos_id() const;
  std::span<const TokenId> prefix_ids() const;  // `add_special_tokens` puts these before a text.
  const std::optional<PairFrame<TokenId>>& pair_frame() const;
  std::vector<AddedTokenFinder::Entry> added_tokens() const;  // Their texts are not normalized.

  // Whether every id that both have stands for the same text, as a draft model needs. Added tokens
  // may be renamed, or known to only one: base and chat models of one family differ in those.
  bool same_vocabulary(const Tokenizer& other) const;

  // Returns the maximum size of token_bytes().
  int longest_token_bytes() const;

  // Returns the size of the tables, for the memory plan. Loading frees all else that it used.
  std::int64_t memory_bytes() const;

 private:
  friend class StreamDecoder;
  struct Tables;
  class Encoder;

  std::string opening_bytes(TokenId id) const;  // What a token adds when it begins a text.

  std::shared_ptr<const Tables> tables_;
};

}  // namespace plait::text
