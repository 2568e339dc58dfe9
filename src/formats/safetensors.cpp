#include "formats/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/file.h"
#include "base/half.h"
#include "base/json.h"
#include "formats/json_file.h"

namespace plait::formats {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::int64_t kLargestCount = std::int64_t{1} << 56;  // Sums of a few cannot overflow.

// The stored values lie in the upper half of `out`. Writes trail reads, so no buffer is needed.
template <class Narrow>
void widen_in_place(std::span<float> out) {
  const std::byte* stored = std::as_bytes(out).data() + out.size() * sizeof(Narrow);
  std::array<Narrow, 256> narrow{};
  std::array<float, narrow.size()> wide{};
  for (size_t at = 0; at < out.size(); at += narrow.size()) {
    const size_t count = std::min(narrow.size(), out.size() - at);
    std::memcpy(narrow.data(), stored + at * sizeof(Narrow), count * sizeof(Narrow));
    for (size_t lane = 0; lane < narrow.size(); ++lane) wide[lane] = to_float(narrow[lane]);
    std::memcpy(&out[at], wide.data(), count * sizeof(float));
  }
}

struct FloatType {
  std::string_view name;
  int bytes;
  void (*widen)(std::span<float>);
};

constexpr std::array<FloatType, 3> kFloatTypes = {
    {{"F32", 4, nullptr}, {"F16", 2, widen_in_place<Half>}, {"BF16", 2, widen_in_place<BFloat16>}}};

class SafeTensor final : public StoredTensor {
 public:
  SafeTensor(std::shared_ptr<const InputFile> file, std::int64_t data_start,
             const std::string& name, const Json& entry)
      : file_(std::move(file)), quoted_name_(excerpt(name)) {
    shape_ = counts(entry, "shape");
    const std::vector<std::int64_t> range = counts(entry, "data_offsets");
    if (range.size() != 2 || range[0] > range[1]) damaged("has no valid data_offsets");
    offset_ = data_start + range[0];
    if (const std::int64_t end = data_start + range[1]; end > file_->size()) {
      fail("{} is truncated: it has {} bytes, and tensor {} ends at byte {}. Download it again.",
           file_->path().string(), format_count(file_->size()), quoted_name_, format_count(end));
    }

    const auto dtype = entry.find("dtype");
    if (dtype == entry.end() || !dtype->is_string()) damaged("has no valid dtype");
    quoted_type_ = excerpt(*dtype);
    const auto* type = std::ranges::find(kFloatTypes, dtype->get<std::string>(), &FloatType::name);
    if (type == kFloatTypes.end()) return;  // A fault only if the tensor is used.
    type_ = type;
    std::int64_t bytes = type_->bytes;
    for (const std::int64_t size : shape_) {
      if (size > 0 && bytes > kLargestCount / size) damaged("has no valid shape");
      bytes *= size;
    }
    if (bytes != range[1] - range[0]) {
      damaged(fmt::format("has {} bytes where its shape needs {}", range[1] - range[0], bytes));
    }
  }

  const std::vector<std::int64_t>& shape() const override { return shape_; }

  void check_readable() const override {
    if (type_) return;
    fail("{}: tensor {} has type {}, which plait does not support. It supports F32, F16 and BF16.",
         file_->path().string(), quoted_name_, quoted_type_);
  }

  void read(std::int64_t first_element, std::span<float> out) const override {
    file_->read_at(offset_ + first_element * type_->bytes,
                   std::as_writable_bytes(out).last(out.size() * type_->bytes));
    if (type_->widen) type_->widen(out);
  }

 private:
  [[noreturn]] void damaged(std::string_view fault) const {
    fail("{} is damaged: tensor {} {}. Download it again.", file_->path().string(), quoted_name_,
         fault);
  }

  std::vector<std::int64_t> counts(const Json& entry, const char* key) const {
    const auto is_count = [](const Json& item) {
      return item.is_number_unsigned() && item.get<std::uint64_t>() <= std::uint64_t{kLargestCount};
    };
    const auto list = entry.find(key);
    if (list == entry.end() || !list->is_array() ||
        !std::all_of(list->begin(), list->end(), is_count)) {
      damaged(fmt::format("has no valid {}", key));
    }
    return list->get<std::vector<std::int64_t>>();
  }

  std::shared_ptr<const InputFile> file_;
  std::string quoted_name_;
  std::string quoted_type_;
  const FloatType* type_ = nullptr;  // Null for a type that cannot be read.
  std::vector<std::int64_t> shape_;
  std::int64_t offset_ = 0;
};

// The file starts with the header's length.
std::string read_header(const InputFile& file) {
  std::uint64_t length = 0;
  file.read_at(0, std::as_writable_bytes(std::span(&length, 1)));
  if (std::memcmp(&length, "version ", sizeof length) == 0) {
    fail("{} is a Git LFS pointer, not the weights. Run `git lfs pull` in its folder.",
         file.path().string());
  }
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
    checkpoint.tensors[name] = std::make_unique<SafeTensor>(file, data_start, name, entry);
  }
  return checkpoint;
}

}  // namespace plait::formats
