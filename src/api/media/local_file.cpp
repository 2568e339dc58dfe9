#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>

#include "api/media/sources.h"
#include "base/ascii.h"
#include "base/descriptors.h"
#include "base/error.h"
#include "base/open_beneath.h"
#include "base/percent_encoding.h"
#include "base/process.h"
#include "base/utf8.h"

namespace plait::api {
namespace {

namespace fs = std::filesystem;

// It is empty unless the path is in the folder.
fs::path path_within(const fs::path& path, const fs::path& folder) {
  fs::path relative = path.lexically_relative(folder);
  if (std::ranges::count(relative, "..") > 0) relative.clear();
  return relative;
}

struct LocalPlace {
  fs::path folder;  // It has no links.
  fs::path relative;
};

LocalPlace place_of_file_url(std::string_view url, const MediaRules& rules) {
  if (rules.folder.empty()) {
    fail("no file is read unless --allowed-local-media-path names its folder. Send a data URL");
  }
  url.remove_prefix(std::string_view("file:").size());
  for (const std::string_view host : {"//localhost/", "///"}) {
    if (starts_ignoring_case(url, host)) url.remove_prefix(host.size() - 1);
  }
  const std::string text = percent_decode(url);
  if (!text.starts_with('/') || text.find('\0') != text.npos || !utf8::is_valid(text)) {
    fail("a file's URL must look like file:///folder/image.png");
  }
  // On Windows a drive follows the slash.
  const fs::path rest(text.substr(1));
  const fs::path path = (rest.is_absolute() ? rest : fs::path(text)).lexically_normal();
  std::error_code ignored;
  const fs::path named = fs::absolute(expand_path(rules.folder), ignored);
  const fs::path folder = fs::canonical(named, ignored);
  for (const fs::path& spelling : {named.lexically_normal(), folder}) {
    const fs::path relative = path_within(path, spelling);
    if (!relative.empty() && !folder.empty()) return {folder, relative};
  }
  fail("the file is not in the folder of --allowed-local-media-path");
}

}  // namespace

void check_file_url(std::string_view url, const MediaRules& rules) {
  place_of_file_url(url, rules);
}

// Links within the folder are followed. All failures read alike, so that they tell nothing of what
// is outside it.
void read_local_file(std::string_view url, const MediaRules& rules, const FetchSink& sink) {
  const auto [folder, relative] = place_of_file_url(url, rules);
  std::error_code absent;
  const fs::path real = path_within(fs::canonical(folder / relative, absent), folder);
  const bool is_file = !real.empty() && fs::is_regular_file(folder / real, absent);
  Descriptor file = is_file ? open_beneath(folder, real) : kNoDescriptor;
  const auto close = [](const Descriptor* opened) { close_file(*opened); };
  const std::unique_ptr<Descriptor, decltype(close)> closer(file == kNoDescriptor ? nullptr
                                                                                  : &file);
  if (!closer || !is_regular(file)) {
    fail("there is no such regular file to read in the folder of --allowed-local-media-path");
  }
  sink.expect(static_cast<size_t>(std::min<std::int64_t>(stamp_of(file).size, INT32_MAX)));
  std::array<char, 1 << 16> buffer{};
  while (const std::int64_t count = read_some(file, buffer)) {
    if (count < 0) fail("the file cannot be read: {}", last_error().message());
    sink.add({buffer.data(), static_cast<size_t>(count)});
  }
}

}  // namespace plait::api
