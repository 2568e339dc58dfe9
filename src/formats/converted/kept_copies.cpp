#include "formats/converted/kept_copies.h"

#include <algorithm>

#include "base/log.h"
#include "formats/converted/manifest.h"
#include "formats/hub/inventory.h"
#include "formats/hub/settings.h"

namespace plait::formats::converted {

std::vector<ListedCopy> list_kept_copies() {
  const auto cache = hub::plait_cache();
  if (!cache) return {};
  std::vector<ListedCopy> copies;
  std::error_code error;
  for (std::filesystem::directory_iterator at(*cache / "converted", error), end; at != end;
       at.increment(error)) {
    // The name starts with ORG--NAME--, and the hub allows two dashes in neither.
    std::string name = at->path().filename().string();
    const size_t first = name.find("--");
    const size_t second = first == name.npos ? first : name.find("--", first + 2);
    if (second == name.npos) continue;
    name.resize(second);
    ListedCopy& copy = copies.emplace_back(ListedCopy{.folder = at->path(),
                                                      .repository = name.replace(first, 2, "/"),
                                                      .bytes = hub::bytes_under(at->path())});
    try {
      Manifest manifest = read_manifest(copy.folder / kManifestFile);
      copy.source = std::move(manifest.source);
      copy.quantization = std::move(manifest.quantization);
    } catch (const Error& fault) {
      log::debug("{}", fault.what());
    }
  }
  std::ranges::sort(copies, {}, &ListedCopy::folder);
  return copies;
}

}  // namespace plait::formats::converted
