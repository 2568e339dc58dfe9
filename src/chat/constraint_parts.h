// Short names for building a Constraint.
#pragma once
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "plait/request.h"

namespace plait::chat::parts {

using Kind = Constraint::Kind;
using List = std::vector<Constraint>;

inline Constraint literal(std::string_view text) { return {Kind::text, std::string(text)}; }
inline Constraint text_without(std::string_view text) {
  return {Kind::text_without, std::string(text)};
}
inline Constraint pattern(std::string_view regex) { return {Kind::regex, std::string(regex)}; }
inline Constraint json(std::string schema) { return {Kind::json_schema, std::move(schema)}; }

inline Constraint sequence(List list) { return {Kind::sequence, "", std::move(list)}; }
inline Constraint one_of(List list) { return {Kind::choice, "", std::move(list)}; }
inline Constraint zero_or_more(List list) { return {Kind::repetition, "", std::move(list)}; }
inline Constraint zero_or_one(List list) {
  return one_of({sequence(std::move(list)), sequence({})});
}

}  // namespace plait::chat::parts
