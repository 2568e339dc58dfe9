// Reads the members of the JSON objects in tokenizer files. A null member counts as absent.
#pragma once
#include <string>

#include "base/error.h"
#include "base/json.h"
#include "text/spec.h"

namespace plait::text::hf {

inline const Json& member(const Json& object, const char* key) {
  static const Json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

inline bool flag(const Json& object, const char* key, bool fallback = false) {
  const Json& value = member(object, key);
  if (value.is_null()) return fallback;
  if (!value.is_boolean()) fail("\"{}\" must be true or false", key);
  return value.get<bool>();
}

// The member is required unless there is a fallback.
inline std::string string_at(const Json& object, const char* key, const char* fallback = nullptr) {
  const Json& value = member(object, key);
  if (value.is_null() && fallback) return fallback;
  if (!value.is_string()) fail("\"{}\" must be a string", key);
  return value.get<std::string>();
}

inline const Json& list_at(const Json& object, const char* key) {
  const Json& value = member(object, key);
  if (!value.is_null() && !value.is_array()) fail("\"{}\" must be a list", key);
  return value;
}

// A token is written as its text, or as an object with its settings.
inline AddedToken read_added_token(const Json& token, bool special) {
  if (token.is_string()) return {token.get<std::string>(), special, !special};
  special = special || flag(token, "special");
  return {.text = string_at(token, "content"),
          .special = special,
          .normalized = flag(token, "normalized", !special),
          .single_word = flag(token, "single_word"),
          .strip_left = flag(token, "lstrip"),
          .strip_right = flag(token, "rstrip")};
}

}  // namespace plait::text::hf
