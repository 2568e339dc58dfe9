#include "text/vocabulary.h"

#include <functional>

#include "base/error.h"

namespace plait::text {

void StringTable::push_back(std::string_view text) {
  constexpr std::size_t kMaxBytes = std::size_t{1} << 30;
  if (bytes_.size() + text.size() > kMaxBytes) fail("the vocabulary has over 1 GiB of text");
  bytes_ += text;
  offsets_.push_back(static_cast<std::uint32_t>(bytes_.size()));
}

void StringTable::shrink_to_fit() {
  bytes_.shrink_to_fit();
  offsets_.shrink_to_fit();
}

Vocabulary::Vocabulary(std::span<const std::string_view> spellings) : index_(spellings.size()) {
  for (const std::string_view spelling : spellings) {
    const auto is_wanted = [&](TokenId id) { return spellings_[id] == spelling; };
    if (!spelling.empty()) index_.put(std::hash<std::string_view>{}(spelling), is_wanted, size());
    spellings_.push_back(spelling);
  }
  spellings_.shrink_to_fit();
}

std::optional<TokenId> Vocabulary::find(std::string_view spelling) const {
  const TokenId found = index_.find(std::hash<std::string_view>{}(spelling),
                                    [&](TokenId id) { return spellings_[id] == spelling; });
  if (found == HashIndex::kAbsent) return std::nullopt;
  return found;
}

}  // namespace plait::text
