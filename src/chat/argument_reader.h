// Turns the arguments of one call into a JSON object, as they arrive.
#pragma once
#include <string>

#include "chat/literals.h"
#include "chat/parameter_types.h"
#include "chat/text_stream.h"
#include "text/syntax/argument_syntax.h"

namespace plait::chat {

class ArgumentReader {
 public:
  // Both must outlive it. It needs `types` only if the syntax hides them.
  ArgumentReader(const text::ArgumentSyntax& syntax, const ParameterTypes* types);

  // Takes what it can, and appends to `json`. Returns whether the arguments have ended.
  bool read(ArrivingText& input, std::string& json);

 private:
  enum class State { in_object, between_parameters, in_bare_value, in_literal, done };

  // Each returns false when it needs more.
  bool read_object(ArrivingText& input, std::string& json);
  bool read_key(ArrivingText& input, std::string& json);
  bool read_bare_value(ArrivingText& input, std::string& json);
  bool read_literal(ArrivingText& input, std::string& json);
  std::string json_of(std::string_view value) const;

  const text::ArgumentSyntax* syntax_;
  const ParameterTypes* types_;
  State state_;
  LiteralScanner scanner_;
  bool has_parameters_ = false;
  std::string key_;
  std::string held_;         // It is a value that cannot stream, or may be the start of its closer.
  bool is_string_ = false;   // The value is known to be a string, so it streams.
  bool is_literal_ = false;  // The syntax says that it is no bare string.
};

}  // namespace plait::chat
