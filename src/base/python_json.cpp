#include "base/python_json.h"

#include <string>

#include "base/json.h"

namespace plait {
namespace {

constexpr std::string_view kInfinityWord = "Infinity";
constexpr std::string_view kInfinityTag = R"({"__float__":"Infinity"})";

}  // namespace

Json parse_python_json(std::string_view text, std::string_view what) {
  if (text.find(kInfinityWord) == text.npos) return parse_json(text, what);
  std::string tagged;
  size_t copied = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') in_string = !in_string;
    if (in_string && text[at] == '\\') ++at;
    if (in_string || !text.substr(at).starts_with(kInfinityWord)) continue;
    tagged.append(text.substr(copied, at - copied)).append(kInfinityTag);
    copied = at + kInfinityWord.size();
  }
  return parse_json(tagged.append(text.substr(copied)), what);
}

bool is_tagged_infinity(const Json& value) {
  return value.is_object() && dump_json(value) == kInfinityTag;
}

}  // namespace plait
