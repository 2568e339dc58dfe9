#include "formats/json_file.h"

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/python_json.h"
#include "base/utf8.h"

namespace plait::formats {

Json read_bounded_json(const std::filesystem::path& path) {
  if (const std::int64_t bytes = InputFile(path).size(); bytes > kMaxJsonBytes) {
    fail("{} takes {}, and plait reads no such file over {}.", path.string(), format_bytes(bytes),
         format_bytes(kMaxJsonBytes));
  }
  return parse_python_json(read_text_file(path), path.string());
}

std::string excerpt(const Json& value) {
  constexpr size_t kMax = 120;
  const std::string text = dump_json(value);
  return text.size() <= kMax ? text : utf8::repair(text.substr(0, kMax)) + "...";
}

std::string text_excerpt(std::string_view text) { return excerpt(Json(text)); }

}  // namespace plait::formats
