#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "base/descriptors.h"
#include "base/error.h"
#include "base/page_cache.h"
#include "base/utf8.h"

namespace plait {
namespace fs = std::filesystem;

std::string read_file(const fs::path& path) {
  const InputFile file(path);
  std::string content(file.size() + 4096, '\0');
  size_t filled = 0;
  while (true) {
    if (filled == content.size()) content.resize(2 * filled);
    const ssize_t count = ::read(file.descriptor_, &content[filled], content.size() - filled);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_to("read", path.native(), errno);
    if (count > 0) filled += count;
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
  const std::string temp = fmt::format("{}.{}-{}.tmp", path.string(), ::getpid(), serial++);
  const int descriptor = ::open(temp.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (descriptor < 0) fail_to("write", path.native(), errno);
  const bool done = write_all(descriptor, content) && ::fsync(descriptor) == 0 &&
                    ::rename(temp.c_str(), path.c_str()) == 0;
  const int code = errno;
  ::close(descriptor);
  if (!done) {
    ::unlink(temp.c_str());
    fail_to("write", path.native(), code);
  }
}

InputFile::InputFile(fs::path path)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) fail_to("read", path_.native(), errno);
  opened_ = stamp();
}

InputFile::~InputFile() { ::close(descriptor_); }

FileStamp InputFile::stamp() const {
  struct stat status {};
  if (::fstat(descriptor_, &status) != 0) return {};
  // The arithmetic is unsigned, because a file's time may be centuries away.
  const auto nanoseconds = [](const timespec& time) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 +
                                     time.tv_nsec);
  };
  return {status.st_size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

void InputFile::read_at(std::int64_t offset, std::span<std::byte> out) const {
  FilesRead::note(path_);
  while (!out.empty()) {
    const ssize_t count = ::pread(descriptor_, out.data(), out.size(), offset);
    if (count == 0) {
      fail("{} is truncated: it ends at byte {}, and {} more are needed. Download it again.",
           path_.string(), offset, out.size());
    }
    if (count < 0 && errno != EINTR) fail_to("read", path_.native(), errno);
    if (count > 0) {
      out = out.subspan(count);
      offset += count;
    }
  }
  if (stamp().shows_write_since(opened_)) {
    fail("{} was written to while it was being read. Try again once it is complete.",
         path_.string());
  }
}

}  // namespace plait
