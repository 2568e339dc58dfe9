#include "text/added_tokens.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "base/error.h"
#include "base/units.h"
#include "base/utf8.h"
#include "text/pattern.h"

namespace plait::text {
namespace {

constexpr std::int32_t kNoEntry = -1;
constexpr std::int64_t kMaxAddedBytes = 8 * kMiB;  // The automaton takes 40 times as much.

std::vector<std::string> reversed_texts(const std::vector<AddedTokenFinder::Entry>& entries) {
  std::vector<std::string> texts;
  texts.reserve(entries.size());
  std::int64_t bytes = 0;
  for (const auto& entry : entries) {
    if ((bytes += std::ssize(entry.token.text)) > kMaxAddedBytes) {
      fail("The tokenizer's added tokens have over {} of text.", format_bytes(kMaxAddedBytes));
    }
    texts.emplace_back(entry.token.text.rbegin(), entry.token.text.rend());
  }
  return texts;
}

// These two return the size of the text's first or last character if it is of the kind, else zero.
std::size_t first_is(const Pattern& kind, std::string_view text) {
  if (text.empty()) return 0;
  text = text.substr(0, utf8::first_character(text).bytes);
  return kind.occurs_in(text) ? text.size() : 0;
}

std::size_t last_is(const Pattern& kind, std::string_view text) {
  if (text.empty()) return 0;
  return first_is(kind, text.substr(text.size() - utf8::last_character(text).bytes));
}

bool touches_word(std::string_view before, std::string_view after) {
  static const Pattern word = Pattern::regex(R"([\w\x{200C}\x{200D}])");
  return last_is(word, before) > 0 || first_is(word, after) > 0;
}

const Pattern& space() {
  static const Pattern pattern = Pattern::regex(R"(\s)");
  return pattern;
}

}  // namespace

AddedTokenFinder::AddedTokenFinder(std::vector<Entry> entries)
    : entries_(std::move(entries)), backwards_(reversed_texts(entries_)) {
  shorter_.reserve(entries_.size());
  for (const Entry& entry : entries_) {
    const std::string& text = entry.token.text;
    Automaton::State state = Automaton::kStart;
    for (std::size_t end = text.size(); end > 1; --end)
      state = backwards_.next(state, text[end - 2]);
    const Automaton::Match match = backwards_.longest_match(state);
    shorter_.push_back(match.bytes > 0 ? match.index : kNoEntry);
  }
}

void AddedTokenFinder::split(std::string_view text, bool at_start, std::vector<TokenId>& out,
                             const SegmentSink& between, const TokenFilter& filter) const {
  if (text.size() > UINT32_MAX) fail("A text of {} bytes is too long to tokenize.", text.size());
  struct Found {
    std::uint32_t begin;
    std::int32_t entry;
  };
  std::deque<Found> found;
  Automaton::State state = Automaton::kStart;
  for (std::size_t at = entries_.empty() ? 0 : text.size(); at-- > 0;) {
    state = backwards_.next(state, text[at]);
    if (const auto match = backwards_.longest_match(state); match.bytes > 0) {
      found.push_front({static_cast<std::uint32_t>(at), match.index});
    }
  }

  std::size_t done = 0;        // The text before this has been passed on.
  std::size_t match_end = 0;   // The last match ends here, even if it was no whole word.
  std::size_t spaces_end = 0;  // The last run of spaces that a token took ends here.
  for (auto [begin, entry] : found) {
    if (begin < match_end) continue;
    while (filter && entry != kNoEntry &&
           !filter(entries_[entry].id, text.substr(begin, entries_[entry].token.text.size()))) {
      entry = shorter_[entry];
    }
    if (entry == kNoEntry) continue;
    const AddedToken& token = entries_[entry].token;
    match_end = begin + token.text.size();
    if (token.single_word && touches_word(text.substr(0, begin), text.substr(match_end))) continue;

    std::string_view before = text.substr(done, begin - std::min<std::size_t>(begin, done));
    while (const std::size_t bytes = token.strip_left ? last_is(space(), before) : 0) {
      before.remove_suffix(bytes);
    }
    between(before, at_start && done == 0);
    out.push_back(entries_[entry].id);

    done = match_end;
    if (token.strip_right) {
      spaces_end = std::max(spaces_end, match_end);
      while (const std::size_t bytes = first_is(space(), text.substr(spaces_end))) {
        spaces_end += bytes;
      }
      done = spaces_end;
    }
  }
  between(text.substr(done), at_start && done == 0);
}

void AddedTokenFinder::for_each_match(
    std::string_view text, const std::function<void(TokenId, std::string_view)>& visit) const {
  std::vector<TokenId> none;
  const TokenFilter turn_down = [&](TokenId id, std::string_view match) {
    visit(id, match);
    return false;
  };
  split(
      text, true, none, [](std::string_view, bool) {}, turn_down);
}

std::int64_t AddedTokenFinder::memory_bytes() const {
  std::size_t bytes = entries_.capacity() * sizeof(Entry) + shorter_.size() * sizeof(shorter_[0]);
  for (const Entry& entry : entries_) bytes += entry.token.text.size();
  return static_cast<std::int64_t>(bytes) + backwards_.memory_bytes();
}

}  // namespace plait::text
