#include "formats/safetensors.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "formats/json_file.h"
#include "formats/raw_tensor.h"

namespace plait::formats {
namespace {

// One tensor's part of the header.
struct Entry {
  const InputFile& file;
  const std::string& name;
  const Json& fields;

  RawLayout layout(std::int64_t data_start) const {
    const std::vector<std::int64_t> shape = counts("shape");
    const std::vector<std::int64_t> range = counts("data_offsets");
    if (range.size() != 2 || range[0] > range[1]) damaged("has no valid data_offsets");
    if (const std::int64_t end = data_start + range[1]; end > file.size()) {
      fail("{} is truncated: it has {} bytes, and tensor {} ends at byte {}. Download it again.",
           file.path().string(), format_count(file.size()), excerpt(name), format_count(end));
    }

    const auto dtype = fields.find("dtype");
    if (dtype == fields.end() || !dtype->is_string()) damaged("has no valid dtype");
    const auto type = dtype->get<std::string>();
    const std::optional<std::int64_t> count = element_count(shape);
    if (!count) damaged("has no valid shape");
    const std::int64_t bytes = *count * element_bytes(type);
    if (element_bytes(type) > 0 && bytes != range[1] - range[0]) {
      damaged(fmt::format("has {} bytes where its shape needs {}", range[1] - range[0], bytes));
    }
    return {type, shape, data_start + range[0]};
  }

  [[noreturn]] void damaged(std::string_view fault) const {
    fail("{} is damaged: tensor {} {}. Download it again.", file.path().string(), excerpt(name),
         fault);
  }

  std::vector<std::int64_t> counts(const char* key) const {
    const auto is_count = [](const Json& item) {
      return item.is_number_unsigned() && item.get<std::uint64_t>() <= std::uint64_t{kMaxCount};
    };
    const auto list = fields.find(key);
    if (list == fields.end() || !list->is_array() ||
        !std::all_of(list->begin(), list->end(), is_count)) {
      damaged(fmt::format("has no valid {}", key));
    }
    return list->get<std::vector<std::int64_t>>();
  }
};

// The file starts with the header's length.
std::string read_header(const InputFile& file) {
  check_not_lfs_pointer(file);
  std::uint64_t length = 0;
  file.read_at(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > kMaxJsonBytes) {
    fail("{} is not a safetensors file: it claims a header of {} bytes. Download it again.",
         file.path().string(), length);
  }
  std::string header(length, '\0');
  file.read_at(sizeof length, std::as_writable_bytes(std::span(header)));
  return header;
}

}  // namespace

Checkpoint open_safetensors(const std::filesystem::path& path) {
  const auto file = std::make_shared<const InputFile>(path);
  const std::string text = read_header(*file);
  const std::int64_t data_start = std::ssize(text) + std::int64_t{sizeof(std::uint64_t)};
  const Json header = parse_json(text, fmt::format("The header of {}", path.string()));
  if (!header.is_object()) fail("The header of {} is not a JSON object.", path.string());

  Checkpoint checkpoint{path.string()};
  for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
    if (name == "__metadata__") continue;
    checkpoint.tensors[name] =
        make_raw_tensor(file, name, Entry{*file, name, entry}.layout(data_start));
  }
  return checkpoint;
}

}  // namespace plait::formats
