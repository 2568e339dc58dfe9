#include "formats/zip.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/units.h"

namespace plait::formats {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";

constexpr std::uint64_t kSeeExtraField = 0xFFFFFFFF;
constexpr std::uint64_t kMaxDirectoryBytes = 16 * kMiB;  // This holds over 100,000 members.

class Archive {
 public:
  explicit Archive(const InputFile& file) : file_(file), size_(file.size()) {}

  std::map<std::string, ZipMember> members() const {
    const std::string directory = read_directory();
    std::map<std::string, ZipMember> members;
    for (std::string_view rest = directory; !rest.empty();) {
      const std::string_view entry = take(rest, 46);
      check(entry.starts_with(kDirectoryEntry));
      const std::string_view name = take(rest, number(entry, 28, 2));
      const std::string_view extras = take(rest, number(entry, 30, 2));
      take(rest, number(entry, 32, 2));  // This skips the entry's comment.
      members[std::string(name)] = locate(entry, extras);
    }
    return members;
  }

 private:
  std::string read_directory() const {
    const std::uint64_t tail_bytes = std::min<std::uint64_t>(size_, 66 * kKiB);
    const std::string tail = read(size_ - tail_bytes, tail_bytes);
    const size_t end = tail.rfind(kEnd);
    check(end != std::string::npos);
    std::uint64_t bytes = number(tail, end + 12, 4);
    std::uint64_t offset = number(tail, end + 16, 4);
    if (end >= 20 && std::string_view(tail).substr(end - 20).starts_with(kEnd64Locator)) {
      const std::string end64 = read(number(tail, end - 12, 8), 56);
      check(end64.starts_with(kEnd64));
      bytes = number(end64, 40, 8);
      offset = number(end64, 48, 8);
    }
    check(bytes <= kMaxDirectoryBytes);
    return read(offset, bytes);
  }

  ZipMember locate(std::string_view entry, std::string_view extras) const {
    if (number(entry, 10, 2) != 0) {
      fail("{} is compressed, which torch.save() never does. Load it and save it again.",
           file_.path().string());
    }
    std::string_view wide;  // The 64-bit values of those fields that overflow, in order.
    while (extras.size() >= 4) {
      const std::string_view header = take(extras, 4);
      const std::string_view field = take(extras, number(header, 2, 2));
      if (number(header, 0, 2) == 1) wide = field;
    }
    const auto widened = [&](size_t at) {
      const std::uint64_t value = number(entry, at, 4);
      return value == kSeeExtraField ? number(take(wide, 8), 0, 8) : value;
    };
    const std::uint64_t bytes = widened(24);
    check(widened(20) == bytes);
    const std::uint64_t header_offset = widened(42);

    const std::string header = read(header_offset, 30);
    const std::uint64_t offset = header_offset + 30 + number(header, 26, 2) + number(header, 28, 2);
    check(header.starts_with(kLocalHeader) && is_inside(offset, bytes));
    return {static_cast<std::int64_t>(offset), static_cast<std::int64_t>(bytes)};
  }

  bool is_inside(std::uint64_t offset, std::uint64_t bytes) const {
    return offset <= size_ && bytes <= size_ - offset;
  }

  std::string read(std::uint64_t offset, std::uint64_t count) const {
    check(is_inside(offset, count));
    std::string bytes(count, '\0');
    file_.read_at(static_cast<std::int64_t>(offset), std::as_writable_bytes(std::span(bytes)));
    return bytes;
  }

  std::string_view take(std::string_view& bytes, size_t count) const {
    check(count <= bytes.size());
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  }

  std::uint64_t number(std::string_view bytes, size_t at, size_t width) const {
    check(at + width <= bytes.size());
    std::uint64_t value = 0;
    std::memcpy(&value, &bytes[at], width);
    return value;
  }

  void check(bool holds) const {
    if (holds) return;
    fail("{} is truncated or damaged: it is not a whole zip archive. Download it again.",
         file_.path().string());
  }

  const InputFile& file_;
  std::uint64_t size_;
};

}  // namespace

std::map<std::string, ZipMember> list_zip(const InputFile& file) { return Archive(file).members(); }

}  // namespace plait::formats
