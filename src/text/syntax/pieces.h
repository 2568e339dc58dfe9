// Cuts delimiters into pieces, so that comparing two of them never splits a tag or a word.
#pragma once
#include <string_view>
#include <vector>

namespace plait::text {

// A piece is a tag such as <a> or [ARGS], the start of one such as <a=, a word, or else a
// character.
std::vector<std::string_view> pieces_of(std::string_view text);
bool is_tag(std::string_view piece);  // Whether it is a whole one.
bool is_word_character(char character);

// These give the pieces that both texts begin with, or end with.
std::string_view common_start(std::string_view text, std::string_view other);
std::string_view common_end(std::string_view text, std::string_view other);

std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

}  // namespace plait::text
