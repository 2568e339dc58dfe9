#include "text/bpe.h"

#include <algorithm>
#include <functional>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"
#include "text/byte_spelling.h"

namespace plait::text {
namespace {

constexpr int kJunctionBits = 20;

std::uint64_t pack(std::uint32_t high, std::uint32_t low) {
  return std::uint64_t{high} << 32 | low;
}

auto is_merge_of(const std::vector<BpeSpec::Merge>& merges, TokenId left, TokenId right) {
  return [&merges, left, right](std::int32_t rank) {
    return merges[rank].left == left && merges[rank].right == right;
  };
}

}  // namespace

Bpe::Bpe(BpeSpec spec)
    : spec_(std::move(spec)), ranks_(spec_.merges.size()), junctions_(1 << kJunctionBits) {
  spec_.merges.shrink_to_fit();
  std::int32_t next_rank = 0;
  for (const BpeSpec::Merge& merge : spec_.merges) {
    ranks_.put(pack(merge.left, merge.right), is_merge_of(spec_.merges, merge.left, merge.right),
               next_rank++);
    junctions_[junction(merge.left, merge.right)] = true;
  }
  for (char32_t code = 0; code < low_characters_.size(); ++code) {
    std::string character;
    utf8::append(character, code);
    low_characters_[code] = vocabulary().find(character);
  }
  for (int byte = 0; spec_.byte_fallback && byte < 256; ++byte) {
    byte_tokens_[byte] = vocabulary().find(byte_token(byte));
  }
}

std::int64_t Bpe::memory_bytes() const {
  const auto own = spec_.merges.size() * sizeof(BpeSpec::Merge) + junctions_.size() / 8;
  return static_cast<std::int64_t>(own) + vocabulary().memory_bytes() + ranks_.memory_bytes();
}

std::optional<TokenId> Bpe::find_character(std::string_view character, char32_t code) const {
  return code < low_characters_.size() ? low_characters_[code] : vocabulary().find(character);
}

std::int32_t Bpe::rank(TokenId left, TokenId right) const {
  return ranks_.find(pack(left, right), is_merge_of(spec_.merges, left, right));
}

std::size_t Bpe::junction(TokenId left, TokenId right) const {
  const std::uint64_t characters = pack(utf8::last_character(vocabulary()[left]).code,
                                        utf8::first_character(vocabulary()[right]).code);
  return characters * 0x9E3779B97F4A7C15 >> (64 - kJunctionBits);
}

void Bpe::Encoder::encode(std::string_view word) {
  const BpeSpec& spec = bpe_.spec_;
  if (word.size() > INT32_MAX) fail("A word of {} bytes is too long to tokenize.", word.size());
  if (const auto whole = spec.ignore_merges ? spec.vocabulary.find(word) : std::nullopt;
      whole && !is_barred(*whole)) {
    out_.push_back(*whole);
    return;
  }

  std::optional<TokenId> unknown;  // Waits here, in case the next character is unknown too.
  const auto add_unknown = [&] {
    if (unknown) add(*unknown);
    unknown.reset();
  };
  while (!word.empty()) {
    const utf8::Character next = utf8::first_character(word);
    const std::string_view character = word.substr(0, next.bytes);
    word.remove_prefix(next.bytes);
    if (const auto id = bpe_.find_character(character, next.code)) {
      add_unknown();
      if (!is_barred(*id) || !add_as_bytes(character)) add(*id);
    } else if (!add_as_bytes(character)) {
      if (!spec.fuse_unknown) add_unknown();
      unknown = spec.unknown;
    }
  }
  add_unknown();
  flush();
}

bool Bpe::Encoder::add_as_bytes(std::string_view character) {
  const auto has_token = [&](unsigned char byte) { return bpe_.byte_tokens_[byte].has_value(); };
  if (!std::ranges::all_of(character, has_token)) return false;
  for (const unsigned char byte : character) add(*bpe_.byte_tokens_[byte]);
  return true;
}

void Bpe::Encoder::add(TokenId id) {
  if (!characters_.empty() && !bpe_.junctions_[bpe_.junction(characters_.back(), id)]) flush();
  characters_.push_back(id);
}

// A long run is merged a window at a time, to keep the heap small. This is exact, because a list of
// tokens is right if each two neighbours are right on their own. So the last few tokens are merged
// again along with the next window, reaching further back until the first comes out unchanged.
void Bpe::Encoder::flush() {
  const std::size_t first = out_.size();
  std::size_t window = 512;
  for (std::size_t done = 0; done < characters_.size();) {
    const std::size_t end = std::min(done + window, characters_.size());
    std::size_t kept = 0;
    std::size_t begin = 0;
    for (std::size_t redone = 2;; redone *= 2) {
      kept = starts_.size() - std::min(redone, starts_.size());
      begin = kept == 0 ? 0 : starts_[kept];
      merge(std::span(characters_).subspan(begin, end - begin));
      if (kept == 0 || symbols_[0].id == out_[first + kept]) break;
    }
    window = std::max(window, 2 * (done - begin));  // New work always outweighs what is redone.

    out_.resize(first + kept);
    starts_.resize(kept);
    for (std::int32_t at = 0; at < std::ssize(symbols_); at = symbols_[at].next) {
      out_.push_back(symbols_[at].id);
      starts_.push_back(static_cast<std::int32_t>(begin) + at);
    }
    done = end;
  }
  characters_.clear();
  starts_.clear();
}

void Bpe::Encoder::offer(std::int32_t left) {
  if (left < 0 || symbols_[left].next == std::ssize(symbols_)) return;
  const std::int32_t rank = bpe_.rank(symbols_[left].id, symbols_[symbols_[left].next].id);
  if (rank == HashIndex::kAbsent || is_barred(bpe_.spec_.merges[rank].result)) return;
  candidates_.push_back(pack(rank, left));
  std::ranges::push_heap(candidates_, std::greater{});
}

void Bpe::Encoder::merge(std::span<const TokenId> characters) {
  const auto count = static_cast<std::int32_t>(characters.size());
  symbols_.clear();
  for (std::int32_t at = 0; at < count; ++at) symbols_.push_back({characters[at], at - 1, at + 1});
  for (std::int32_t at = 0; at < count; ++at) offer(at);

  while (!candidates_.empty()) {
    std::ranges::pop_heap(candidates_, std::greater{});
    const BpeSpec::Merge& best = bpe_.spec_.merges[candidates_.back() >> 32];
    const auto at = static_cast<std::int32_t>(candidates_.back());
    candidates_.pop_back();

    // A better merge may have taken either side since this one was offered.
    Symbol& left = symbols_[at];
    if (left.id != best.left || left.next == count) continue;
    Symbol& right = symbols_[left.next];
    if (right.id != best.right) continue;

    left.id = best.result;
    right.id = kMerged;
    left.next = right.next;
    if (left.next < count) symbols_[left.next].previous = at;
    offer(left.previous);
    offer(at);
  }
}

}  // namespace plait::text
