#include "formats/gguf/header.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "base/error.h"
#include "base/json.h"
#include "base/units.h"
#include "base/utf8.h"
#include "formats/json_file.h"
#include "formats/raw_tensor.h"

namespace plait::formats::gguf {
namespace {

static_assert(std::endian::native == std::endian::little);

// These limits are several times what any real file has.
constexpr std::int64_t kMaxHeaderBytes = 128 * kMiB;
constexpr std::int64_t kMaxKeys = 4096;
constexpr std::int64_t kMaxListItems = 1 << 21;
constexpr std::int64_t kMaxNameBytes = 512;
constexpr std::int64_t kKeptTextBytes = 4 * kMiB;  // It bounds all strings outside lists.
constexpr std::int64_t kMaxDimensions = 4;

enum ValueType : std::uint32_t { u8, i8, u16, i16, u32, i32, f32, flag, text, list, u64, i64, f64 };

// Reads in large steps, because each may be a request to the hub.
class Reader {
 public:
  Reader(const FileView& view, std::int64_t position) : view_(view), position_(position) {}

  std::int64_t position() const { return position_; }

  [[noreturn]] void damaged(std::string_view fault) const {
    fail("{} is damaged near byte {}: {}. Download it again.", view_.name, position_, fault);
  }

  void skip(std::int64_t bytes) {
    if (bytes > view_.size - position_) damaged("the file ends within its header");
    if (bytes > kMaxHeaderBytes - position_) {
      damaged(fmt::format("its header takes over {}", format_bytes(kMaxHeaderBytes)));
    }
    position_ += bytes;
  }

  // The result lasts until the next call.
  std::string_view take(std::int64_t bytes) {
    const std::int64_t start = position_;
    skip(bytes);
    if (position_ > buffer_start_ + std::ssize(buffer_)) {
      buffer_start_ = start;
      buffer_.resize(std::min(std::max(bytes, 2 * kMiB), view_.size - start));
      view_.read_at(start, std::as_writable_bytes(std::span(buffer_)));
    }
    return bytes == 0 ? "" : std::string_view(buffer_).substr(start - buffer_start_, bytes);
  }

  template <class T>
  T next() {
    T value;
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }

  template <class T = std::uint64_t>
  std::int64_t bounded(std::int64_t max, std::string_view what) {
    const T value = next<T>();
    if (value > static_cast<std::uint64_t>(max)) {
      damaged(fmt::format("{} is {}, and the limit is {}", what, value, max));
    }
    return static_cast<std::int64_t>(value);
  }

  std::int64_t text_bytes() { return bounded(kMaxHeaderBytes, "a string's length"); }
  std::string name() { return utf8::repair(take(bounded(kMaxNameBytes, "a name's length"))); }

  Json scalar(std::uint32_t type) {
    switch (type) {
      case u8:
        return next<std::uint8_t>();
      case i8:
        return next<std::int8_t>();
      case u16:
        return next<std::uint16_t>();
      case i16:
        return next<std::int16_t>();
      case u32:
        return next<std::uint32_t>();
      case i32:
        return next<std::int32_t>();
      case u64:
        return next<std::uint64_t>();
      case i64:
        return next<std::int64_t>();
      case f32:
        return next<float>();
      case f64:
        return next<double>();
      case flag:
        return next<std::uint8_t>() != 0;
      default:
        damaged(fmt::format("a value has the type {}", type));
    }
  }

 private:
  const FileView& view_;
  std::int64_t position_;
  std::int64_t buffer_start_ = 0;
  std::string buffer_;
};

void check_signature(Reader& reader, const FileView& view) {
  const std::string_view magic = reader.take(4);
  if (magic == "vers") refuse_lfs_pointer(view.name);
  if (magic != "GGUF") fail("{} is not a GGUF file: it does not begin with \"GGUF\".", view.name);
  if (const auto version = reader.next<std::uint32_t>(); version != 2 && version != 3) {
    fail(
        "{} has GGUF version {}, which plait does not support. It supports 2 and 3, little-endian.",
        view.name, version);
  }
}

Header::List skip_list(Reader& reader) {
  const auto type = reader.next<std::uint32_t>();
  const std::int64_t count = reader.bounded(kMaxListItems, "a list's length");
  const std::int64_t start = reader.position();
  if (type == text) {
    for (std::int64_t item = 0; item < count; ++item) reader.skip(reader.text_bytes());
  } else if (count > 0) {
    reader.scalar(type);
    reader.skip((count - 1) * (reader.position() - start));
  }
  return {type, count, start};
}

TensorEntry read_entry(Reader& reader, std::int64_t alignment) {
  TensorEntry entry{};
  entry.shape.resize(reader.bounded<std::uint32_t>(kMaxDimensions, "a tensor's rank"));
  for (std::int64_t& size : entry.shape) size = reader.bounded(kMaxCount, "a tensor's size");
  std::ranges::reverse(entry.shape);
  if (!element_count(entry.shape)) reader.damaged("a tensor has too many elements");
  entry.type = reader.next<std::uint32_t>();
  entry.offset = reader.bounded(kMaxCount, "a tensor's offset");
  if (entry.offset % alignment != 0) reader.damaged("a tensor's offset is not aligned");
  return entry;
}

Header::List find_list(const Header& header, std::string_view key, bool of_texts) {
  if (!header.metadata.has(key)) return {};
  const auto found = header.lists.find(key);
  if (found == header.lists.end() || (found->second.type == text) != of_texts) {
    header.metadata.refuse(key,
                           of_texts ? "must be a list of strings" : "must be a list of numbers");
  }
  return found->second;
}

}  // namespace

Header read_header(FileView view) {
  Reader reader(view, 0);
  check_signature(reader, view);
  const std::int64_t tensor_count = reader.bounded(kMaxTensors, "the number of tensors");
  const std::int64_t key_count = reader.bounded(kMaxKeys, "the number of keys");

  Json values = Json::object();
  std::vector<std::string> keys;
  decltype(Header::lists) lists;
  std::int64_t text_allowance = kKeptTextBytes;
  while (std::ssize(keys) < key_count) {
    const std::string& key = keys.emplace_back(reader.name());
    if (values.contains(key)) reader.damaged(fmt::format("it repeats {}", text_excerpt(key)));
    Json& value = values[key] = Json::array({"..."});
    const auto type = reader.next<std::uint32_t>();
    if (type == list) {
      lists[key] = skip_list(reader);
    } else if (type != text) {
      value = reader.scalar(type);
    } else if (const std::int64_t bytes = reader.text_bytes(); bytes > text_allowance / 4) {
      reader.skip(bytes);
    } else {
      value = utf8::repair(reader.take(bytes));
      text_allowance -= bytes;
    }
  }
  Config metadata(std::move(values), view.name);

  const std::int64_t keys_end = reader.position();
  const int alignment = metadata.integer("general.alignment", {1, 1 << 24}, 32);
  decltype(Header::tensors) tensors;
  while (std::ssize(tensors) < tensor_count) {
    const std::string name = reader.name();
    if (!tensors.emplace(name, read_entry(reader, alignment)).second) {
      reader.damaged(fmt::format("it repeats the tensor {}", text_excerpt(name)));
    }
  }
  for (auto& [name, entry] : tensors) entry.offset += round_up(reader.position(), alignment);
  return {std::move(view),  std::move(metadata), std::move(keys),
          std::move(lists), std::move(tensors),  keys_end};
}

std::optional<TokenId> find_token_id(const Header& header, std::string_view role) {
  // Some files write -1, signed or not, for a token that the model lacks.
  constexpr double kUnsignedNone = std::numeric_limits<std::uint32_t>::max();
  const std::string key = fmt::format("tokenizer.ggml.{}_token_id", role);
  const double id = header.metadata.number(key, {-1, kUnsignedNone}, -1);
  if (id < 0 || id == kUnsignedNone) return std::nullopt;
  return header.metadata.integer(key, {0, std::numeric_limits<TokenId>::max()});
}

std::vector<std::string> read_texts(const Header& header, std::string_view key) {
  const Header::List found = find_list(header, key, true);
  Reader reader(header.view, found.offset);
  std::vector<std::string> texts(found.count);
  for (std::string& item : texts) item = reader.take(reader.text_bytes());
  return texts;
}

std::vector<float> read_numbers(const Header& header, std::string_view key) {
  const Header::List found = find_list(header, key, false);
  Reader reader(header.view, found.offset);
  std::vector<float> numbers(found.count);
  for (float& item : numbers) item = reader.scalar(found.type).get<float>();
  return numbers;
}

}  // namespace plait::formats::gguf
