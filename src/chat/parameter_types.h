// The types of a function's parameters. Where strings are written bare, only those tell the string
// "1" from the number.
#pragma once
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace plait::chat {

class ParameterTypes {
 public:
  explicit ParameterTypes(std::string_view schema);

  bool is_always_string(std::string_view key) const;
  // Gives the JSON for a bare value: the literal that it is, if the parameter takes that, or else a
  // string.
  std::string json_of(std::string_view key, std::string_view value, std::string_view quote) const;

 private:
  unsigned types_of(std::string_view key) const;

  std::map<std::string, unsigned, std::less<>> types_;  // They are grammar::JsonTypes.
  unsigned other_types_;
};

}  // namespace plait::chat
