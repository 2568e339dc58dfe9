#include "text/folder_files.h"

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/python_json.h"
#include "base/units.h"

namespace plait::text {
namespace {

std::string read_at_most(const std::filesystem::path& path, std::int64_t max_bytes) {
  // Git keeps links, so a cloned model can name /dev/zero.
  if (std::error_code ignored; is_other(path, ignored)) {
    fail("{} is not a regular file. Copy it from the model's repository.", path.string());
  }
  if (const std::int64_t bytes = InputFile(path).size(); bytes > max_bytes) {
    fail("{} takes {}, and plait reads no such file over {}.", path.string(), format_bytes(bytes),
         format_bytes(max_bytes));
  }
  return read_file(path);
}

}  // namespace

bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return exists(symlink_status(path, ignored));
}

std::string read_model_bytes(const std::filesystem::path& path) {
  return read_at_most(path, 256 * kMiB);
}

std::string read_model_text(const std::filesystem::path& path) {
  return decode_text_file(read_model_bytes(path), path.string());
}

Json read_model_json(const std::filesystem::path& path) {
  return parse_python_json(decode_text_file(read_at_most(path, 32 * kMiB), path.string()),
                           path.string());
}

}  // namespace plait::text
