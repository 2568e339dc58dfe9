// Reading and writing files. Every failure is an Error that names the file.
#pragma once
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace plait {

// The exact bytes. Pipes and files under /proc work too.
std::string read_file(const std::filesystem::path& path);

// For files that people edit: UTF-8 without its byte-order mark, converted from UTF-16 if need be.
std::string read_text_file(const std::filesystem::path& path);
std::string decode_text(std::string bytes);

// Readers see the old content or the new, never a part.
void write_file(const std::filesystem::path& path, std::string_view content);

// Random access from any number of threads. Unlike a mapping, it adds nothing to resident memory.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::int64_t size() const { return size_; }
  void read_at(std::int64_t offset, std::span<std::byte> out) const;  // All of it, or throws.

 private:
  friend std::string read_file(const std::filesystem::path& path);
  friend class MappedFile;

  std::filesystem::path path_;
  int descriptor_;
  std::int64_t size_ = 0;
};

}  // namespace plait
