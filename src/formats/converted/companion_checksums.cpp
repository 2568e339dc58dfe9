#include "formats/converted/companion_checksums.h"

#include "base/digest.h"
#include "base/error.h"
#include "base/file.h"
#include "formats/json_file.h"
#include "formats/settings_files.h"

namespace plait::formats::converted {
namespace fs = std::filesystem;
namespace {

// Git and editors change line ends and byte-order marks, which mean nothing to any reader of these
// files. So text is hashed as UTF-8 with LF.
std::string companion_checksum(const fs::path& path) {
  constexpr std::int64_t kMaxTextBytes = 256 * kMiB;  // No reader takes more.
  const fs::path extension = path.extension();
  const bool is_text = extension == ".json" || extension == ".jinja" || extension == ".txt";
  if (!is_text || InputFile(path).size() > kMaxTextBytes) {
    return format_checksum(xxh3_of_file(path));
  }
  const std::string text = decode_text(read_file(path));
  Digest digest;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view run = rest.substr(0, rest.find("\r\n"));
    digest.add_bytes(std::as_bytes(std::span(run)));
    rest.remove_prefix(std::min(run.size() + 1, rest.size()));
  }
  return format_checksum(digest.value());
}

}  // namespace

std::map<std::string, std::string> hash_companions(const fs::path& folder) {
  std::map<std::string, std::string> checksums;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    const std::string name = entry.path().lexically_relative(folder).generic_string();
    if (!entry.is_regular_file() || name == kWeightsFile || name == kManifestFile) continue;
    checksums[name] = companion_checksum(entry.path());
  }
  return checksums;
}

void check_companions(const ModelFiles& files, const Manifest& manifest) {
  if (manifest.version == 1) return;
  for (const auto& [name, expected] : manifest.files) {
    const auto path = files.first_of({name});
    if (!path) {
      fail(
          "{} lacks {}. Copy or convert the model again. If you removed that file on purpose, "
          "remove it from \"files\" in {} too.",
          files.name(), text_excerpt(name), manifest.name);
    }
    if (const std::string actual = companion_checksum(*path); actual != expected) {
      fail(
          "{} has the wrong checksum: it is damaged, or was edited after the conversion. Copy or "
          "convert the model again. To keep an edit of yours, replace {} with \"{}\" in {}.",
          path->string(), text_excerpt(expected), actual, manifest.name);
    }
  }
  for (const std::string_view name : kSettingsFiles) {
    const auto path = files.find_on_disk(name);
    if (!path || manifest.files.contains(std::string(name))) continue;
    fail(
        "{} was added after the conversion, and would change the model. Remove it or, to use it, "
        "add \"{}\":\"{}\" to \"files\" in {}.",
        path->string(), name, companion_checksum(*path), manifest.name);
  }
}

}  // namespace plait::formats::converted
