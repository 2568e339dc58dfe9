// Values as text, the way Python's str, repr and json.dumps write them.
#pragma once
#include <optional>
#include <string>

#include "text/jinja/value.h"

namespace plait::text::jinja {

void print(Writer& out, const Value& value);  // An undefined value prints as nothing.
std::string to_text(const Value& value);
std::string to_repr(const Value& value);

struct JsonStyle {
  bool ascii_only = false;
  bool sort_keys = false;
  std::optional<std::string> indent;  // Without one, everything goes on one line.
  std::string after_item = ", ";
  std::string after_key = ": ";
};
std::string to_json(const Value& value, const JsonStyle& style);

// `format % values`, for %s, %r, %d, %i, %x, %f, %e and %g.
std::string percent_format(std::string_view format, const Value& values);

}  // namespace plait::text::jinja
