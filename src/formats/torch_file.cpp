#include "formats/torch_file.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/units.h"
#include "formats/pickle.h"
#include "formats/raw_tensor.h"
#include "formats/zip.h"

namespace plait::formats {
namespace {

using Kind = Pickled::Kind;

constexpr std::string_view kIndex = "/data.pkl";
constexpr std::string_view kRebuildTensor = "torch._utils._rebuild_tensor_v2";
constexpr std::int64_t kMaxIndexBytes = 16 * kMiB;
// A pickle can use one object any number of times, so what is copied from it must be small.
constexpr size_t kMaxDimensions = 16;

struct StorageClass {
  std::string_view name;
  std::string_view type;
};

constexpr std::array<StorageClass, 10> kStorageClasses = {{
    {"torch.FloatStorage", "F32"},
    {"torch.HalfStorage", "F16"},
    {"torch.BFloat16Storage", "BF16"},
    {"torch.DoubleStorage", "F64"},
    {"torch.LongStorage", "I64"},
    {"torch.IntStorage", "I32"},
    {"torch.ShortStorage", "I16"},
    {"torch.CharStorage", "I8"},
    {"torch.ByteStorage", "U8"},
    {"torch.BoolStorage", "BOOL"},
}};

std::string_view storage_type(std::string_view name) {
  const auto found = std::ranges::find(kStorageClasses, name, &StorageClass::name);
  return found == kStorageClasses.end() ? "" : found->type;
}

bool is_row_major(const std::vector<std::int64_t>& shape,
                  const std::vector<std::int64_t>& strides) {
  std::uint64_t expected = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] > 1 && static_cast<std::uint64_t>(strides[axis]) != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

class Reader {
 public:
  explicit Reader(const std::filesystem::path& path)
      : file_(std::make_shared<const InputFile>(path)), name_(path.string()) {
    check_not_lfs_pointer(*file_);
    if (contents({0, 1}) == "\x80") {
      fail("{} is in the format of PyTorch before 1.6. Save the weights again as safetensors.",
           name_);
    }
    members_ = list_zip(*file_);
    const auto index = std::ranges::find_if(
        members_, [](const auto& member) { return member.first.ends_with(kIndex); });
    check(index != members_.end() && index->first.size() <= kMaxTensorNameBytes);
    folder_ = index->first.substr(0, index->first.size() - kIndex.size());
    const auto order = members_.find(folder_ + "/byteorder");
    if (order != members_.end() && contents(order->second) != "little") {
      fail("{} is not little-endian. Save the weights again as safetensors.", name_);
    }
    pickle_ = parse_pickle(contents(index->second), name_, [](std::string_view name) {
      return name == kRebuildTensor || !storage_type(name).empty();
    });
  }

  Checkpoint checkpoint() const {
    Checkpoint checkpoint{name_};
    const std::vector<int>& entries = object(pickle_.root, Kind::dict).items;
    for (size_t at = 0; at < entries.size(); at += 2) {
      const std::string& name = text(entries[at]);
      checkpoint.tensors[name] = make_raw_tensor(file_, name, layout(entries[at + 1]));
    }
    return checkpoint;
  }

 private:
  RawLayout layout(int tensor) const {
    const std::vector<int>& call = object(tensor, Kind::call).items;
    check(object(call[0], Kind::global).text == kRebuildTensor);
    // The arguments are (storage, first element, shape, strides, ...), and a storage is
    // ("storage", class, key, ...).
    const std::vector<int>& arguments = object(call[1], Kind::tuple).items;
    check(arguments.size() >= 4);
    const std::vector<int>& storage =
        object(object(arguments[0], Kind::persistent_id).items[0], Kind::tuple).items;
    check(storage.size() >= 3);

    const std::string_view type = storage_type(object(storage[1], Kind::global).text);
    const auto member = members_.find(folder_ + "/data/" + text(storage[2]));
    const std::int64_t first = object(arguments[1], Kind::integer).integer;
    const std::vector<std::int64_t> shape = sizes(arguments[2]);
    const std::vector<std::int64_t> strides = sizes(arguments[3]);
    const std::int64_t count = element_count(shape).value_or(-1);
    check(member != members_.end() && first >= 0 && first <= kMaxCount && count >= 0 &&
          strides.size() == shape.size());

    const bool row_major = is_row_major(shape, strides);
    check(!row_major || (first + count) * element_bytes(type) <= member->second.bytes);
    return {std::string(type), shape, member->second.offset + first * element_bytes(type),
            row_major};
  }

  const Pickled& object(int index, Kind kind) const {
    check(pickle_.objects[index].kind == kind);
    return pickle_.objects[index];
  }

  const std::string& text(int index) const {
    check(object(index, Kind::text).text.size() <= kMaxTensorNameBytes);
    return pickle_.objects[index].text;
  }

  std::vector<std::int64_t> sizes(int index) const {
    const std::vector<int>& items = object(index, Kind::tuple).items;
    check(items.size() <= kMaxDimensions);
    std::vector<std::int64_t> values;
    values.reserve(items.size());
    for (const int item : items) values.push_back(object(item, Kind::integer).integer);
    return values;
  }

  std::string contents(const ZipMember& member) const {
    check(member.bytes <= kMaxIndexBytes);
    std::string bytes(member.bytes, '\0');
    file_->read_at(member.offset, std::as_writable_bytes(std::span(bytes)));
    return bytes;
  }

  void check(bool holds) const {
    if (holds) return;
    fail(
        "{} is damaged, or is not a dictionary from names to tensors. Download it again, or save "
        "the model's state_dict() as safetensors.",
        name_);
  }

  std::shared_ptr<const InputFile> file_;
  std::string name_;
  std::map<std::string, ZipMember> members_;
  std::string folder_;  // Every member's name starts with this.
  Pickle pickle_;
};

}  // namespace

Checkpoint open_torch_file(const std::filesystem::path& path) { return Reader(path).checkpoint(); }

}  // namespace plait::formats
