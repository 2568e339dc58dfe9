// Values as text, the way Python's str, repr and json.dumps write them.
#pragma once
#include <optional>
#include <string>

#include "text/jinja/value.h"

namespace plait::text::jinja {

void print(Writer& out, const Value& value);  // An undefined value prints as nothing.
Value to_string(const Value& value);

struct JsonStyle {
  bool ascii_only = false;
  bool sort_keys = false;
  std::optional<MarkedText> indent;  // Without one, everything goes on one line.
  MarkedText after_item{", "};
  MarkedText after_key{": "};
};
MarkedText to_json(const Value& value, const JsonStyle& style);

// Computes `pattern % values`, for %s, %r, %d, %i, %x, %f, %e and %g.
MarkedText percent_format(const MarkedText& pattern, const Value& values);

}  // namespace plait::text::jinja
