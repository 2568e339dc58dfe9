#include "grammar/lookahead.h"

#include <algorithm>

namespace plait::grammar {
namespace {

constexpr Work kLookaheadWork = 10'000;  // The cache gets to make room only before each one.
constexpr size_t kMaxWays = 5;
constexpr size_t kMaxWayBytes = 32;
constexpr size_t kBytesBefore = 24;
// No tokenizer merges this with what follows, and it takes the space that some put before a text.
constexpr std::string_view kSeparator = "\x01";

std::string_view last_bytes(std::string_view text) {
  return text.substr(text.size() - std::min(text.size(), kBytesBefore));
}

}  // namespace

Lookahead::Lookahead(Matcher& matcher, std::span<const TokenId> drafts)
    : matcher_(matcher), work_floor_(std::max<Work>(matcher.allowance_ - kLookaheadWork, 0)) {
  matcher.cache_.note_use(matcher.entry_);
  if (!matcher.positions_[0].tokens) return;
  state_ = matcher.positions_[0].state;
  before_ = last_bytes(matcher.text_);
  for (const TokenId draft : drafts) {
    const std::string_view text = matcher.vocabulary_.text_of(draft);
    state_ = read(state_, text);
    before_ += text;
  }
}

StateId Lookahead::read(StateId state, std::string_view text) {
  for (const char byte : text) {
    if (state <= 0 || matcher_.allowance_ <= work_floor_) return kDeadState;
    state = matcher_.parser().next(state, static_cast<std::uint8_t>(byte), matcher_.allowance_);
  }
  return state;
}

bool Lookahead::allows(TokenId token) {
  const std::string_view text = matcher_.vocabulary_.text_of(token);
  return !text.empty() && read(state_, text) > 0;
}

// Gives nothing if there are more than `max_count`, or if the text may end here.
std::string Lookahead::next_bytes(StateId state, size_t max_count) {
  Parser& parser = matcher_.parser();
  if (state <= 0 || parser.accepts(state)) return {};
  std::string bytes;
  for (int byte = 0; byte < 256; byte = parser.end_of_class(byte) + 1) {
    if (matcher_.allowance_ <= work_floor_) return {};
    if (parser.next(state, static_cast<std::uint8_t>(byte), matcher_.allowance_) <= 0) continue;
    for (int each = byte; each <= parser.end_of_class(byte); ++each) {
      if (bytes.size() == max_count) return {};
      bytes += static_cast<char>(each);
    }
  }
  return bytes;
}

std::vector<Lookahead::Way> Lookahead::ways() {
  std::vector<Way> all;
  for (const char first : next_bytes(state_, kMaxWays)) {
    std::string text;
    StateId state = state_;
    for (std::string next(1, first); !next.empty() && text.size() < kMaxWayBytes;
         next = next_bytes(state, 1)) {
      text += next;
      state = read(state, next);
    }
    std::optional<TokenId> token = first_token(last_bytes(before_), text);
    if (!token) token = first_token(kSeparator, text);
    if (token) all.push_back({*token, matcher_.vocabulary_.text_of(*token).size() < text.size()});
  }
  return all;
}

// Gives nothing if a token spans the joint.
std::optional<TokenId> Lookahead::first_token(std::string_view before,
                                              std::string_view text) const {
  const Vocabulary& vocabulary = matcher_.vocabulary_;
  const auto tokens = vocabulary.tokenizer().encode(std::string(before).append(text), false);
  for (auto token = tokens.rbegin(); token != tokens.rend(); ++token) {
    const std::string_view last = vocabulary.text_of(*token);
    if (!text.ends_with(last)) break;
    text.remove_suffix(last.size());
    if (text.empty()) return *token;
  }
  return std::nullopt;
}

}  // namespace plait::grammar
