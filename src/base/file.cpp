#include "base/file.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/page_cache.h"
#include "base/process.h"
#include "base/units.h"
#include "base/utf8.h"

namespace plait {
namespace fs = std::filesystem;

std::string read_file(const fs::path& path) {
  const InputFile file(path);
  if (std::cmp_greater(file.size(), std::string().max_size() / 2)) {
    fail("{} has {}, which is too much to read whole.", path.string(), format_bytes(file.size()));
  }
  std::string content(file.size() + 4096, '\0');
  size_t filled = 0;
  while (true) {
    if (filled == content.size()) content.resize(2 * filled);
    const std::int64_t count = read_some(file.descriptor_, std::span(content).subspan(filled));
    if (count == 0) break;
    if (count < 0) fail_to("read", path);
    filled += count;
  }
  content.resize(filled);
  return content;
}

std::string decode_text(std::string bytes) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    return utf8::from_utf16(std::string_view(bytes).substr(2),
                            bytes[0] == '\xFE' ? std::endian::big : std::endian::little);
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.erase(0, 3);
  return bytes;
}

void refuse_zero_bytes(std::string_view name) {
  fail(
      "{} has zero bytes, so it is not text, or it is UTF-16 without a byte-order mark, or UTF-32. "
      "Save it as UTF-8.",
      name);
}

std::string decode_text_file(std::string bytes, std::string_view name) {
  std::string text = decode_text(std::move(bytes));
  if (text.find('\0') != std::string::npos) refuse_zero_bytes(name);
  if (const size_t at = utf8::find_invalid(text); at != std::string::npos) {
    fail("{} is not UTF-8: line {} has the byte 0x{:02X}. Save it as UTF-8.", name,
         1 + std::ranges::count(std::string_view(text).substr(0, at), '\n'),
         static_cast<unsigned char>(text[at]));
  }
  return text;
}

std::string read_text_file(const fs::path& path) {
  return decode_text_file(read_file(path), path.string());
}

void write_file(const fs::path& path, std::string_view content) {
  static std::atomic<int> serial;
  const fs::path temp = fmt::format("{}.{}-{}.tmp", path.string(), own_process_id(), serial++);
  const Descriptor file = open_file(temp, OpenMode::replace);
  if (file == kNoDescriptor) fail_to("write", path);
  const bool done = write_all(file, content) && sync_file(file) && rename_over(temp, path);
  const std::error_code reason = last_error();
  close_file(file);
  if (!done) {
    std::error_code ignored;
    fs::remove(temp, ignored);
    fail_to("write", path, reason);
  }
}

InputFile::InputFile(fs::path path)
    : path_(std::move(path)), descriptor_(open_file(path_, OpenMode::read)) {
  if (descriptor_ == kNoDescriptor) fail_to("read", path_);
  opened_ = stamp();
}

InputFile::~InputFile() { close_file(descriptor_); }

FileStamp InputFile::stamp() const { return stamp_of(descriptor_); }

void InputFile::read_at(std::int64_t offset, std::span<std::byte> out) const {
  FilesRead::note(path_);
  while (!out.empty()) {
    const std::int64_t count = read_some_at(descriptor_, offset, out);
    if (count == 0) {
      fail("{} is truncated: it ends at byte {}, and {} more are needed. Download it again.",
           path_.string(), offset, out.size());
    }
    if (count < 0) fail_to("read", path_);
    out = out.subspan(count);
    offset += count;
  }
  if (stamp().shows_write_since(opened_)) {
    fail("{} was written to while it was being read. Try again once it is complete.",
         path_.string());
  }
}

}  // namespace plait
