// How a model spells the arguments of a call. It is data, from which both the parser and the
// grammar are made.
#pragma once
#include <string>
#include <vector>

namespace plait::text {

// In a delimiter, these stand for a part that varies.
inline constexpr char kAnyWord = '\x01';    // Such as the id of a call.
inline constexpr char kAnyNumber = '\x02';  // Such as its index.

// A literal is a value as JSON writes it, or as Python does, or with another `quote`.
struct ArgumentSyntax {
  // The arguments are one literal, an object. Otherwise they are a list of parameters, each of
  //   key_open KEY string_open TEXT string_close
  //   key_open KEY literal_open LITERAL literal_close
  bool is_object = true;
  std::string key_open;
  std::string string_open;
  std::string string_close;
  std::string literal_open;
  std::string literal_close;
  std::string separator;
  bool has_bare_strings = false;  // Otherwise a string is a literal too.
  // Bare text has no escapes, so string_close ends it only if one of these comes next.
  std::vector<std::string> followers;

  std::string quote = "\"";  // One of several characters has no escapes.
  bool has_bare_keys = false;

  // Whether only the schema tells the string "1" from the number.
  bool hides_types() const { return has_bare_strings && string_open == literal_open; }
  bool is_json() const { return is_object && quote == "\"" && !has_bare_keys; }
  bool operator==(const ArgumentSyntax&) const = default;
};

}  // namespace plait::text
