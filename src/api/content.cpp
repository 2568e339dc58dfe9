#include "api/content.h"

#include <utility>

#include "base/error.h"

namespace plait::api {

std::string read_content(const Field& content, const PartReader& read_part) {
  if (content.is_string()) return content.as<std::string>();
  if (!content.is_array()) content.reject_as_not("a string or an array of text parts");
  std::optional<std::string> text;
  for (size_t index = 0; index < content.size(); ++index) {
    const Field part = content[index];
    if (const auto line = read_part(part, part["type"].as<std::string>())) append_line(text, *line);
  }
  return std::move(text).value_or("");
}

void append_line(std::optional<std::string>& text, std::string_view line) {
  (text ? * text += '\n' : text.emplace()) += line;
}

void reject_media(const Field& part, std::string_view type) {
  reject(part.path(), "{} has type {}, but only text is supported: no images, audio or files.",
         part.path(), excerpt(type));
}

}  // namespace plait::api
