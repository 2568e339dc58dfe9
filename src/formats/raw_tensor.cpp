#include "formats/raw_tensor.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/float8.h"
#include "base/half.h"
#include "formats/json_file.h"

namespace plait::formats {
namespace {

static_assert(std::endian::native == std::endian::little);

thread_local bool reads_headers_only = false;

// The stored values lie at the end of `out`. Writes trail reads, so no buffer is needed.
template <class Narrow>
void widen_in_place(std::span<float> out) {
  const std::byte* stored = std::as_bytes(out).last(out.size() * sizeof(Narrow)).data();
  std::array<Narrow, 256> narrow{};
  std::array<float, narrow.size()> wide{};
  for (size_t at = 0; at < out.size(); at += narrow.size()) {
    const size_t count = std::min(narrow.size(), out.size() - at);
    std::memcpy(narrow.data(), stored + at * sizeof(Narrow), count * sizeof(Narrow));
    for (size_t lane = 0; lane < narrow.size(); ++lane) wide[lane] = to_float(narrow[lane]);
    std::memcpy(&out[at], wide.data(), count * sizeof(float));
  }
}

class RawTensor final : public StoredTensor {
 public:
  RawTensor(std::shared_ptr<const InputFile> file, std::string_view name, RawLayout layout)
      : file_(std::move(file)),
        quoted_name_(text_excerpt(name)),
        layout_(std::move(layout)),
        element_bytes_(element_bytes(layout_.type)) {}

  const std::vector<std::int64_t>& shape() const override { return layout_.shape; }

  std::string_view type() const { return layout_.type; }

  void check_readable() const override {
    check(element_bytes_ > 0 && layout_.type.find('F') != std::string::npos,
          "F32, F16, BF16, F8_E4M3 and F8_E5M2");
  }

  void read(std::int64_t first_element, std::span<float> out) const override {
    read_bytes(first_element * element_bytes_,
               std::as_writable_bytes(out).last(out.size() * element_bytes_));
    if (layout_.type == "F16") widen_in_place<Half>(out);
    if (layout_.type == "BF16") widen_in_place<BFloat16>(out);
    if (layout_.type == "F8_E4M3") widen_in_place<E4M3>(out);
    if (layout_.type == "F8_E5M2") widen_in_place<E5M2>(out);
    if (layout_.type == "F8_E8M0") widen_in_place<E8M0>(out);
  }

  std::vector<std::int64_t> read_integers() const override {
    check(layout_.type == "I64" || layout_.type == "I32", "I64 and I32 here");
    return layout_.type == "I64" ? read_all<std::int64_t>() : read_all<std::int32_t>();
  }

  void read_raw(std::string_view type, std::int64_t first_byte,
                std::span<std::byte> out) const override {
    check(layout_.type == type, fmt::format("{} here", type));
    read_bytes(first_byte, out);
  }

 private:
  void read_bytes(std::int64_t first, std::span<std::byte> out) const {
    if (reads_headers_only) {
      fail<HeadersOnly::Refusal>("Tensor {} is needed, so download {} first.", quoted_name_,
                                 file_->path().string());
    }
    file_->read_at(layout_.offset + first, out);
  }

  void check(bool type_is_right, std::string_view right_types) const {
    if (!type_is_right) {
      fail("{}: tensor {} has type {}, which plait does not support. It supports {}.",
           file_->path().string(), quoted_name_, text_excerpt(layout_.type), right_types);
    }
    if (!layout_.row_major) {
      fail("{}: tensor {} is not contiguous. Save the weights again as safetensors.",
           file_->path().string(), quoted_name_);
    }
  }

  template <class Integer>
  std::vector<std::int64_t> read_all() const {
    std::vector<Integer> values(element_count(layout_.shape).value_or(0));
    read_bytes(0, std::as_writable_bytes(std::span(values)));
    return {values.begin(), values.end()};
  }

  std::shared_ptr<const InputFile> file_;
  std::string quoted_name_;
  RawLayout layout_;
  int element_bytes_;
};

}  // namespace

std::optional<std::int64_t> element_count(const std::vector<std::int64_t>& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (size < 0 || (size > 0 && count > kMaxCount / size)) return std::nullopt;
    count *= size;
  }
  return count;
}

int element_bytes(std::string_view type) {
  if (type == "U8" || type == "I8") return 1;
  if (type == "F8_E4M3" || type == "F8_E5M2" || type == "F8_E8M0") return 1;
  if (type == "F16" || type == "BF16") return 2;
  if (type == "F32" || type == "I32") return 4;
  return type == "I64" ? 8 : 0;
}

std::shared_ptr<const StoredTensor> make_raw_tensor(std::shared_ptr<const InputFile> file,
                                                    std::string_view name, RawLayout layout) {
  if (name.size() > kMaxTensorNameBytes) {
    fail("{} is damaged: the name of tensor {} has over {} bytes. Download it again.",
         file->path().string(), text_excerpt(name), kMaxTensorNameBytes);
  }
  return std::make_shared<RawTensor>(std::move(file), name, std::move(layout));
}

HeadersOnly::HeadersOnly() { reads_headers_only = true; }
HeadersOnly::~HeadersOnly() { reads_headers_only = false; }

std::string_view raw_type(const StoredTensor& tensor) {
  const auto* raw = dynamic_cast<const RawTensor*>(&tensor);
  return raw ? raw->type() : "";
}

void check_not_lfs_pointer(const InputFile& file) {
  std::string start(8, '\0');
  file.read_at(0, std::as_writable_bytes(std::span(start)));
  if (start == "version ") refuse_lfs_pointer(file.path().string());
}

void refuse_lfs_pointer(std::string_view file_name) {
  fail("{} is a Git LFS pointer, not the weights. Run `git lfs pull` in its folder.", file_name);
}

}  // namespace plait::formats
