#include "grammar/vocabulary.h"

#include <algorithm>
#include <limits>

namespace plait::grammar {
namespace {

// Adds UTF-8 for all characters past ASCII but U+2028 and U+2029, which a regex's dot leaves out.
SliceAlphabet with_non_ascii(std::vector<SliceAlphabet::Edge> ascii) {
  enum Phase : std::uint8_t { done, f0, f4, three_left, e0, e2, ed, two_left, e2_80, one_left };
  static_assert(one_left + 1 == SliceAlphabet::kPhases);
  SliceAlphabet alphabet;
  alphabet.edges[done] = std::move(ascii);
  alphabet.edges[done].insert(alphabet.edges[done].end(), {{0xC2, 0xDF, one_left},
                                                           {0xE0, 0xE0, e0},
                                                           {0xE1, 0xE1, two_left},
                                                           {0xE2, 0xE2, e2},
                                                           {0xE3, 0xEC, two_left},
                                                           {0xED, 0xED, ed},
                                                           {0xEE, 0xEF, two_left},
                                                           {0xF0, 0xF0, f0},
                                                           {0xF1, 0xF3, three_left},
                                                           {0xF4, 0xF4, f4}});
  alphabet.edges[f0] = {{0x90, 0xBF, two_left}};
  alphabet.edges[f4] = {{0x80, 0x8F, two_left}};
  alphabet.edges[three_left] = {{0x80, 0xBF, two_left}};
  alphabet.edges[e0] = {{0xA0, 0xBF, one_left}};
  alphabet.edges[e2] = {{0x80, 0x80, e2_80}, {0x81, 0xBF, one_left}};
  alphabet.edges[ed] = {{0x80, 0x9F, one_left}};
  alphabet.edges[two_left] = {{0x80, 0xBF, one_left}};
  alphabet.edges[e2_80] = {{0x80, 0xA7, done}, {0xAA, 0xBF, done}};
  alphabet.edges[one_left] = {{0x80, 0xBF, done}};
  return alphabet;
}

// They are for identifiers, English words, text without ASCII punctuation, and JSON strings.
std::vector<Vocabulary::Slice> empty_slices() {
  std::vector<Vocabulary::Slice> slices(4);
  slices[0].alphabet.edges[0] = {{'A', 'Z', 0}, {'a', 'z', 0}};
  slices[1].alphabet.edges[0] = {{' ', ' ', 0}, {'A', 'Z', 0}, {'a', 'z', 0}};
  slices[2].alphabet = with_non_ascii({{' ', ' ', 0}, {'0', '9', 0}, {'A', 'Z', 0}, {'a', 'z', 0}});
  slices[3].alphabet = with_non_ascii({{' ', '!', 0}, {'#', '[', 0}, {']', '~', 0}});
  return slices;
}

// Gives 0 if the text does not belong to the slice.
int length_in(const SliceAlphabet& alphabet, std::string_view text) {
  int phase = 0;
  int length = 0;
  for (const char character : text) {
    const auto byte = static_cast<std::uint8_t>(character);
    const auto edge = std::ranges::find_if(alphabet.edges[phase], [&](const auto& range) {
      return range.first <= byte && byte <= range.last;
    });
    if (edge == alphabet.edges[phase].end()) return 0;
    if (phase == 0 && ++length > Vocabulary::kMaxSliceCharacters) return 0;
    phase = edge->phase;
  }
  return length;
}

}  // namespace

Vocabulary::Vocabulary(text::Tokenizer tokenizer, int usable_ids, std::span<const TokenId> end_ids)
    : tokenizer_(std::move(tokenizer)),
      mask_words_(ceil_div(usable_ids, 32)),
      slices_(empty_slices()) {
  std::vector<std::vector<TokenId>> members(slices_.size() + 1);
  std::vector<std::uint8_t> lengths(usable_ids);
  for (TokenId id = 0; id < usable_ids; ++id) {
    const std::string_view text = text_of(id);
    if (text.empty() || text.size() > std::numeric_limits<decltype(TrieNode::depth)>::max() ||
        tokenizer_.is_special(id) || std::ranges::count(end_ids, id) > 0) {
      continue;
    }
    size_t slice = 0;
    for (; slice < slices_.size(); ++slice) {
      lengths[id] = static_cast<std::uint8_t>(length_in(slices_[slice].alphabet, text));
      if (lengths[id] > 0) break;
    }
    members[slice].push_back(id);
    max_token_bytes_ = std::max(max_token_bytes_, static_cast<int>(text.size()));
  }
  std::vector<std::uint32_t> mask(mask_words_);
  for (size_t slice = 0; slice < slices_.size(); ++slice) {
    for (const TokenId id : members[slice]) add_token(mask, id);
    add_trie(std::move(members[slice]), lengths);
    slices_[slice].trie_end = static_cast<std::int32_t>(tries_.size());
    slices_[slice].mask = mask;
  }
  add_trie(std::move(members.back()), lengths);
  tries_.shrink_to_fit();
}

void Vocabulary::add_trie(std::vector<TokenId> ids, std::span<const std::uint8_t> lengths) {
  std::vector<std::pair<std::string_view, TokenId>> tokens;
  tokens.reserve(ids.size());
  for (const TokenId id : std::exchange(ids, {})) tokens.emplace_back(text_of(id), id);
  std::ranges::sort(tokens);

  std::vector<size_t> path;
  const auto leave_down_to = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) {
      tries_[path.back()].subtree_end = static_cast<std::int32_t>(tries_.size());
    }
  };
  std::string_view previous;
  for (const auto& [text, id] : tokens) {
    // A second token with the same text gets a last node of its own, beside the first one's.
    const auto common =
        static_cast<size_t>(std::ranges::mismatch(text, previous).in1 - text.begin());
    leave_down_to(std::min(common, text.size() - 1));
    for (size_t depth = path.size(); depth < text.size(); ++depth) {
      path.push_back(tries_.size());
      tries_.push_back({0, 32 * mask_words_, static_cast<std::uint16_t>(depth),
                        static_cast<std::uint8_t>(text[depth]), 0});
    }
    tries_.back().token = id;
    tries_.back().characters = lengths[id];
    previous = text;
  }
  leave_down_to(0);
}

}  // namespace plait::grammar
