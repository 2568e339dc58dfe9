#include "bundle.h"

namespace plait::fuzz {

std::map<std::string, std::string_view> unbundle(std::string_view bundle) {
  constexpr std::string_view kMark = "\n=== ";
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyz0123456789_-.";
  constexpr size_t kMaxNameLength = 64;
  constexpr size_t kMaxFiles = 8;
  std::map<std::string, std::string_view> files;
  for (size_t at = bundle.find(kMark); at != bundle.npos && files.size() < kMaxFiles;) {
    bundle.remove_prefix(at + kMark.size());
    at = bundle.find(kMark);
    const std::string_view entry = bundle.substr(0, at);
    const size_t end = entry.find_first_not_of(kPlain);
    if (end == 0 || end > kMaxNameLength || entry[0] == '.' || entry[end] != '\n') continue;
    files[std::string(entry.substr(0, end))] = entry.substr(end + 1);
  }
  return files;
}

}  // namespace plait::fuzz
