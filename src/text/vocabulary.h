// Strings by token id, and ids by string, in a few flat arrays.
#pragma once
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/types.h"
#include "text/hash_index.h"

namespace plait::text {

class StringTable {
 public:
  void push_back(std::string_view text);
  void shrink_to_fit();

  TokenId size() const { return static_cast<TokenId>(offsets_.size() - 1); }
  std::string_view operator[](TokenId id) const {
    return {bytes_.data() + offsets_[id], offsets_[id + 1] - offsets_[id]};
  }
  std::int64_t memory_bytes() const { return std::ssize(bytes_) + std::ssize(offsets_) * 4; }

 private:
  std::string bytes_;
  std::vector<std::uint32_t> offsets_ = {0};
};

class Vocabulary {
 public:
  Vocabulary() = default;
  // `spellings` is indexed by id. An id with an empty spelling has no token.
  explicit Vocabulary(std::span<const std::string_view> spellings);

  TokenId size() const { return spellings_.size(); }
  std::string_view operator[](TokenId id) const { return spellings_[id]; }
  std::optional<TokenId> find(std::string_view spelling) const;
  std::int64_t memory_bytes() const { return spellings_.memory_bytes() + index_.memory_bytes(); }

 private:
  StringTable spellings_;
  HashIndex index_;
};

}  // namespace plait::text
