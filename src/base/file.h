// Reading and writing files. Every failure is an Error that names the file.
#pragma once
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace plait {

using Descriptor = std::intptr_t;  // A file descriptor, or on Windows a handle.
inline constexpr Descriptor kNoDescriptor = -1;

// Returns the exact bytes. Pipes and files under /proc work too.
std::string read_file(const std::filesystem::path& path);

// Reads a file that people edit. It may be UTF-8, or UTF-16 with a byte-order mark, and comes back
// as UTF-8 with no mark. Any other encoding is refused, since it would be misread without a sign.
std::string read_text_file(const std::filesystem::path& path);
// Does the same for a file that is already in memory.
std::string decode_text_file(std::string bytes, std::string_view name);

// A line reader needs these parts of decode_text_file(). decode_text() checks nothing.
std::string decode_text(std::string bytes);
[[noreturn]] void refuse_zero_bytes(std::string_view name);

// Readers see the old content or the new, never a part.
void write_file(const std::filesystem::path& path, std::string_view content);

// What the system records about a file's last change.
struct FileStamp {
  std::int64_t size = 0;
  std::int64_t modified_ns = 0;  // The mtime, which a writer can set back.
  std::int64_t changed_ns = 0;   // The ctime, which it cannot. A rename or a chmod moves it too.

  bool operator==(const FileStamp&) const = default;
  bool shows_write_since(const FileStamp& earlier) const {
    return size != earlier.size || modified_ns != earlier.modified_ns;
  }
};

// Any number of threads may read it at any offsets. Unlike a mapping, it adds no resident memory.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::int64_t size() const { return opened_.size; }
  FileStamp stamp() const;  // Asks the system again on every call.

  // Fills all of `out`. Throws if the file is too short, or was written to since it was opened.
  void read_at(std::int64_t offset, std::span<std::byte> out) const;

 private:
  friend std::string read_file(const std::filesystem::path& path);
  friend class MappedFile;

  std::filesystem::path path_;
  Descriptor descriptor_;
  FileStamp opened_;
};

}  // namespace plait
