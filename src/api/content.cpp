#include "api/content.h"

#include "base/error.h"

namespace plait::api {

void read_content(const Field& content, const PartReader& read_part, Message& to) {
  if (content.is_string()) return add_text(to, content.as<std::string>());
  if (!content.is_array()) content.reject_as_not("a string or an array of parts");
  for (size_t index = 0; index < content.size(); ++index) {
    const Field part = content[index];
    read_part(part, part["type"].as<std::string>(), to);
  }
}

void add_text(Message& to, std::string_view text) {
  if (!to.content) {
    to.content.emplace();
  } else if (to.images.empty() || to.images.back().offset < to.content->size()) {
    to.part_breaks.push_back(to.content->size());
    *to.content += '\n';
  }
  *to.content += text;
}

void append_line(std::optional<std::string>& text, std::string_view line) {
  (text ? * text += '\n' : text.emplace()) += line;
}

void reject_media(const Field& part, std::string_view type) {
  reject(part.path(),
         "{} has type {}, but only text and images are supported: no audio, video or files.",
         part.path(), excerpt(type));
}

}  // namespace plait::api
