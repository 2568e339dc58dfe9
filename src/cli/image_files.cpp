#include "cli/image_files.h"

#include <array>
#include <filesystem>
#include <span>
#include <utility>

#include "base/base64.h"
#include "base/descriptors.h"
#include "base/error.h"
#include "base/percent_encoding.h"
#include "base/process.h"
#include "base/units.h"

namespace plait::cli {
namespace {

constexpr std::int64_t kMaxImageFileBytes = 256 * kMiB;

// It may be a pipe, whose size is not known.
std::string read_image_bytes(const std::string& path) {
  if (path.starts_with("http://") || path.starts_with("https://")) {
    fail("{} is a URL. Download the image, and name its file.", path);
  }
  const Descriptor file = open_file(path, OpenMode::read);
  if (file == kNoDescriptor) fail_to("read", path);
  std::string bytes;
  std::array<char, 1 << 16> buffer{};
  std::int64_t count = 0;
  while (std::ssize(bytes) <= kMaxImageFileBytes && (count = read_some(file, buffer)) > 0) {
    bytes.append(buffer.data(), static_cast<size_t>(count));
  }
  const std::error_code reason = last_error();
  close_file(file);
  if (count < 0) fail_to("read", path, reason);
  if (count > 0) fail("{} is over the limit of {}.", path, format_bytes(kMaxImageFileBytes));
  return bytes;
}

}  // namespace

std::vector<Image> read_image_files(const std::vector<std::string>& paths) {
  std::vector<Image> images;
  for (const std::string& path : paths) {
    try {
      images.emplace_back(read_image_bytes(path), path);
    } catch (const RequestError& error) {
      throw Error(error.what());  // The file is at fault, and not the usage.
    }
  }
  return images;
}

std::string typed_path(std::string_view text) {
  if (std::error_code absent; std::filesystem::exists(text, absent)) return std::string(text);
  if (text.size() > 1 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0]) {
    return std::string(text.substr(1, text.size() - 2));
  }
  if (text.starts_with("file://")) return percent_decode(text.substr(7));
  std::string path;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool is_escape = text[at] == '\\' && text.find_first_of(" ()[]&'\",;", at) == at + 1;
    path += text[is_escape ? ++at : at];
  }
  return expand_path(std::move(path));
}

// The bytes tell the format, so it needs no media type.
std::string data_url(const Image& image) {
  return "data:;base64," + to_base64(std::as_bytes(std::span(image.bytes())));
}

}  // namespace plait::cli
