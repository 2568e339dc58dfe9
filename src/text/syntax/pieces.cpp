#include "text/syntax/pieces.h"

#include <algorithm>

#include "base/utf8.h"

namespace plait::text {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

size_t piece_bytes(std::string_view text) {
  if (text[0] == '<') {
    const size_t end = std::min(text.find_first_of("<>\n", 1), text.size());
    return end < text.size() && text[end] == '>' ? end + 1 : end;
  }
  if (text[0] == '[') {
    const size_t end = text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_/ ", 1);
    if (end != std::string_view::npos && end > 2 && text[end] == ']') return end + 1;
  }
  const auto word =
      static_cast<size_t>(std::ranges::find_if_not(text, is_word_character) - text.begin());
  return word > 0 ? word : static_cast<size_t>(utf8::first_character(text).bytes);
}

size_t common_bytes(auto ours, auto our_end, auto theirs, auto their_end) {
  size_t bytes = 0;
  for (; ours != our_end && theirs != their_end && *ours == *theirs; ++ours, ++theirs) {
    bytes += ours->size();
  }
  return bytes;
}

}  // namespace

bool is_word_character(char character) {
  return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') ||
         (character >= '0' && character <= '9') || character == '_';
}

std::vector<std::string_view> pieces_of(std::string_view text) {
  std::vector<std::string_view> pieces;
  for (; !text.empty(); text.remove_prefix(pieces.back().size())) {
    pieces.push_back(text.substr(0, piece_bytes(text)));
  }
  return pieces;
}

bool is_tag(std::string_view piece) {
  return piece.size() > 2 && (piece.ends_with('>') || piece.ends_with(']'));
}

std::string_view common_start(std::string_view text, std::string_view other) {
  const auto ours = pieces_of(text);
  const auto theirs = pieces_of(other);
  return text.substr(0, common_bytes(ours.begin(), ours.end(), theirs.begin(), theirs.end()));
}

std::string_view common_end(std::string_view text, std::string_view other) {
  const auto ours = pieces_of(text);
  const auto theirs = pieces_of(other);
  return text.substr(text.size() -
                     common_bytes(ours.rbegin(), ours.rend(), theirs.rbegin(), theirs.rend()));
}

std::string_view without_leading_space(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kBlanks), text.size()));
}

std::string_view without_trailing_space(std::string_view text) {
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

}  // namespace plait::text
