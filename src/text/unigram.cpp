#include "text/unigram.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"

namespace plait::text {
namespace {

constexpr TokenId kUnreached = -1;
constexpr TokenId kUnknownCharacter = -2;

bool is_character_boundary(std::string_view text, std::size_t at) {
  return at == text.size() || (text[at] & 0xC0) != 0x80;
}

}  // namespace

Unigram::Unigram(UnigramSpec spec, const Vocabulary& vocabulary)
    : spec_(std::move(spec)), vocabulary_(vocabulary) {
  // Each place in a text is tried with every length up to this. SentencePiece's default is 16
  // characters.
  constexpr std::size_t kMaxPieceBytes = 512;
  constexpr double kUnknownPenalty = 10;
  PLAIT_CHECK(std::ssize(spec_.scores) >= vocabulary.size());
  double lowest = std::numeric_limits<double>::max();
  for (TokenId id = 0; id < vocabulary.size(); ++id) {
    const std::string_view piece = vocabulary[id];
    if (piece.empty()) continue;
    if (piece.size() > kMaxPieceBytes || !std::isfinite(spec_.scores[id])) {
      fail("The tokenizer's token {} has over {} bytes, or a score that is not a number.", id,
           kMaxPieceBytes);
    }
    std::uint16_t& longest = longest_piece_[static_cast<unsigned char>(piece[0])];
    longest = std::max(longest, static_cast<std::uint16_t>(piece.size()));
    lowest = std::min(lowest, spec_.scores[id]);
  }
  unknown_score_ = lowest - kUnknownPenalty;
}

// Gives, for each length, the last piece of the best path that spells that much of the word. Of
// equal paths, the one with the longer last piece wins.
std::vector<TokenId> Unigram::best_last_pieces(std::string_view word,
                                               const std::vector<bool>* barred) const {
  constexpr std::size_t kRingSize = 1024;  // No piece reaches this far.
  std::vector<TokenId> last(word.size() + 1, kUnreached);
  std::vector<double> scores(std::min(last.size(), kRingSize));
  for (std::size_t start = 0; start < word.size();) {
    const std::string_view rest = word.substr(start);
    const double before = scores[start % kRingSize];
    const auto offer = [&](std::size_t bytes, TokenId piece, double score) {
      double& best = scores[(start + bytes) % kRingSize];
      if (last[start + bytes] != kUnreached && before + score <= best) return;
      best = before + score;
      last[start + bytes] = piece;
    };
    const std::size_t first = utf8::first_character(rest).bytes;
    const std::size_t longest =
        std::min<std::size_t>(rest.size(), longest_piece_[static_cast<unsigned char>(rest[0])]);
    bool is_known = false;
    for (std::size_t bytes = first; bytes <= longest; ++bytes) {
      if (!is_character_boundary(rest, bytes)) continue;
      const auto id = vocabulary_.find(rest.substr(0, bytes));
      if (!id || (barred != nullptr && (*barred)[*id])) continue;
      offer(bytes, *id, spec_.scores[*id]);
      is_known = is_known || bytes == first;
    }
    if (!is_known) offer(first, kUnknownCharacter, unknown_score_);
    start += first;
  }
  return last;
}

void Unigram::add_unknown_backwards(std::string_view run, std::vector<TokenId>& out) const {
  if (run.empty()) return;
  const std::size_t before = out.size();
  if (spec_.byte_fallback && (!spec_.unknown || vocabulary_[*spec_.unknown] != run)) {
    for (auto byte = run.rbegin(); byte != run.rend(); ++byte) {
      const auto id =
          vocabulary_.find(fmt::format("<0x{:02X}>", static_cast<unsigned char>(*byte)));
      if (!id) break;
      out.push_back(*id);
    }
    if (out.size() - before == run.size()) return;
    out.resize(before);
  }
  if (!spec_.unknown) fail("The tokenizer has no token for a character of this text.");
  out.push_back(*spec_.unknown);
}

// The path is walked from its end. A run of unknown characters becomes one token.
void Unigram::encode(std::string_view word, const std::vector<bool>* barred,
                     std::vector<TokenId>& out) const {
  const std::vector<TokenId> last = best_last_pieces(word, barred);
  const auto before = std::ssize(out);
  std::size_t run_end = word.size();
  for (std::size_t end = word.size(); end > 0;) {
    const TokenId piece = last[end];
    const std::size_t bytes = piece == kUnknownCharacter
                                  ? utf8::last_character(word.substr(0, end)).bytes
                                  : vocabulary_[piece].size();
    if (piece != kUnknownCharacter && piece != spec_.unknown) {
      add_unknown_backwards(word.substr(end, run_end - end), out);
      out.push_back(piece);
      run_end = end - bytes;
    }
    end -= bytes;
  }
  add_unknown_backwards(word.substr(0, run_end), out);
  std::reverse(out.begin() + before, out.end());
}

}  // namespace plait::text
