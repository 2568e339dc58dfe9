#include "grammar/unique_items.h"

#include <algorithm>
#include <bitset>

#include "base/error.h"
#include "base/json.h"

namespace plait::grammar {
namespace {

// Neither byte occurs in UTF-8.
constexpr char kItemSeparator = '\xFF';
constexpr char kCanonicalQuote = '\xFE';
// A search that takes more steps supposes that there is a way.
constexpr int kMaxSearchSteps = 1000;

bool is_json_space(char byte) { return byte == ' ' || byte == '\n' || byte == '\t'; }

// An escape may be the first half of a surrogate pair.
bool is_whole_escape(std::string_view escape) {
  if (escape.size() < 2 || escape[1] != 'u') return escape.size() == 2;
  if (escape.size() != 6) return escape.size() == 12;
  return (escape[2] != 'd' && escape[2] != 'D') || escape[3] < '8';
}

}  // namespace

void UniqueItems::Array::read_in_string(char byte) {
  if (unread.empty() && byte != '\\') {
    is_in_string = byte != '"';
    item += is_in_string ? byte : kCanonicalQuote;
    return;
  }
  unread += byte;
  if (!is_whole_escape(unread)) return;
  const Json text = Json::parse('"' + unread + '"', nullptr, /*allow_exceptions=*/false);
  item += text.is_string() ? text.get_ref<const std::string&>() : unread;
  unread.clear();
}

bool UniqueItems::Array::read(char byte) {
  if (is_in_string) {
    read_in_string(byte);
    return true;
  }
  const std::string_view of_numbers = unread.empty() ? "-0123456789" : "-0123456789+.eE";
  if (of_numbers.find(byte) != std::string_view::npos) {
    unread += byte;
    return true;
  }
  if (!unread.empty()) {
    const Json number = Json::parse(unread, nullptr, /*allow_exceptions=*/false);
    item += number.is_number() ? fmt::format("{};", number.get<double>() + 0.0) : unread;
    unread.clear();
  }
  if (depth == 0 && (byte == ',' || byte == ':' || byte == ']' || byte == '}')) {
    const bool is_new = is_in_value || earlier.find(item + kItemSeparator) == std::string::npos;
    if (!is_in_value) earlier.append(item, 1) += kItemSeparator;
    item.resize(1);
    is_in_value = byte == ':';
    if (byte == ']' || byte == '}') depth = -1;
    return is_new;
  }
  if (byte == '[' || byte == '{') ++depth;
  if (byte == ']' || byte == '}') --depth;
  is_in_string = byte == '"';
  if (!is_json_space(byte)) item += is_in_string ? kCanonicalQuote : byte;
  return true;
}

bool UniqueItems::Array::may_repeat() const {
  // No item follows the last separator.
  return !is_in_value && earlier.find(item) < earlier.size() - 1;
}

bool UniqueItems::read(char byte, const Parser& parser, StateId state) {
  bool is_unique = true;
  for (Array& array : arrays_) is_unique = array.read(byte) && is_unique;
  std::erase_if(arrays_, [](const Array& array) { return array.depth < 0; });
  if ((byte == '[' || byte == '{') && parser.is_marked(state)) {
    arrays_.push_back({.earlier = {kItemSeparator}, .item = {kItemSeparator}});
  }
  return is_unique;
}

// A depth-first search for a byte that sets the items apart from all earlier ones. It stays on the
// earlier ones' paths, so it mostly ends at its first step.
bool UniqueItems::can_avoid_repeating(Parser& parser, StateId state, int& steps_left,
                                      Work& work_left) const {
  if (std::ranges::none_of(arrays_, &Array::may_repeat) || --steps_left < 0) return true;
  const Array& inner = arrays_.back();
  std::vector<std::pair<UniqueItems, StateId>> undecided;
  for (int code = 255; code >= 0; --code) {
    const auto byte = static_cast<char>(code);
    if (!inner.is_in_string && is_json_space(byte)) continue;
    const StateId next = parser.next(state, static_cast<std::uint8_t>(code), work_left);
    if (next <= 0) continue;
    work_left -= 32 + std::ssize(arrays_[0].earlier) / 8;
    UniqueItems longer = *this;
    if (!longer.read(byte, parser, next)) continue;
    if (std::ranges::none_of(longer.arrays_, &Array::may_repeat)) return true;
    undecided.emplace_back(std::move(longer), next);
  }
  return std::ranges::any_of(undecided, [&](const auto& way) {
    return way.first.can_avoid_repeating(parser, way.second, steps_left, work_left);
  });
}

bool UniqueItems::allows(std::string_view token, Parser& parser, StateId state,
                         Work& work_left) const {
  work_left -= 32 + std::ssize(arrays_[0].earlier) / 8;
  UniqueItems after = *this;
  for (const char byte : token) {
    state = parser.next(state, static_cast<std::uint8_t>(byte), work_left);
    if (state <= 0 || !after.read(byte, parser, state)) return false;
  }
  int steps_left = kMaxSearchSteps;
  return after.can_avoid_repeating(parser, state, steps_left, work_left);
}

// Only two kinds of token need a closer look: those with a comma, which may begin another item, and
// those whose first byte keeps to the path of an earlier item.
void UniqueItems::filter(std::span<std::uint32_t> mask, const Vocabulary& vocabulary,
                         Parser& parser, StateId state, Work& work_left) const {
  std::bitset<256> keeps_to_path;
  for (int code = 0; code < 256; ++code) {
    const StateId next = parser.next(state, static_cast<std::uint8_t>(code), work_left);
    if (next <= 0) continue;
    UniqueItems longer = *this;
    keeps_to_path[code] = !longer.read(static_cast<char>(code), parser, next) ||
                          std::ranges::any_of(longer.arrays_, &Array::may_repeat);
  }
  const auto ids = static_cast<TokenId>(32 * mask.size());
  work_left -= ids / 4;
  for (TokenId id = 0; id < ids; ++id) {
    if (!has_token(mask, id)) continue;
    const std::string_view token = vocabulary.text_of(id);
    const bool is_suspect = !token.empty() && (keeps_to_path[static_cast<std::uint8_t>(token[0])] ||
                                               token.find(',') != std::string_view::npos);
    if (is_suspect && !allows(token, parser, state, work_left)) mask[id / 32] &= ~(1U << (id % 32));
  }
}

}  // namespace plait::grammar
