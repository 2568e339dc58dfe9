// Cuts a template into tokens, with white space handled as under trim_blocks and lstrip_blocks.
#pragma once
#include <string>
#include <string_view>
#include <vector>

namespace plait::text::jinja {

struct Token {
  // The delimiters of tags are symbols: "{{", "}}", "{%" and "%}".
  enum class Type { text, name, string, integer, real, symbol, end };

  Type type;
  std::string text;  // In a string, the escapes are already resolved.
  int line;
};

// The last token is the end. Throws an Error that gives the line.
std::vector<Token> tokenize(std::string_view source);

}  // namespace plait::text::jinja
