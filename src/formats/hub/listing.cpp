#include "formats/hub/listing.h"

#include "base/error.h"
#include "base/json.h"
#include "formats/hub/checksum.h"
#include "formats/json_file.h"

namespace plait::formats::hub {
namespace {

std::string text_at(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

void add_file(Listing& listing, const std::string& path, const std::string& checksum) {
  listing[path] = is_checksum(checksum) ? checksum : "";
}

// The `oid` of a file in Git LFS is that of its pointer, not of its content.
std::optional<Listing> read_tree_page(const Json& entries) {
  Listing listing;
  for (const Json& entry : entries) {
    const std::string path = text_at(entry, "path");
    if (path.empty()) return std::nullopt;
    if (text_at(entry, "type") == "directory") continue;
    const auto lfs = entry.find("lfs");
    add_file(listing, path, text_at(lfs != entry.end() && lfs->is_object() ? *lfs : entry, "oid"));
  }
  return listing;
}

std::optional<Listing> read_tree_cache(const Json& document) {
  const auto version = document.find("format_version");
  const auto files = document.find("files");
  if (version == document.end() || *version != 1) return std::nullopt;
  if (files == document.end() || !files->is_object()) return std::nullopt;
  Listing listing;
  for (const auto& [path, entry] : files->get_ref<const Json::object_t&>()) {
    add_file(listing, path,
             text_at(entry, entry.contains("lfs_sha256") ? "lfs_sha256" : "blob_id"));
  }
  return listing;
}

}  // namespace

std::optional<Listing> parse_listing(std::string_view text) {
  try {
    const Json document = parse_json(text, "The list of files", 4 * kMaxJsonBytes);
    return document.is_array() ? read_tree_page(document) : read_tree_cache(document);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string dump_listing(const Listing& listing) {
  Json entries = Json::array();
  for (const auto& [path, checksum] : listing)
    entries.push_back({{"path", path}, {"oid", checksum}});
  return dump_json(entries);
}

}  // namespace plait::formats::hub
