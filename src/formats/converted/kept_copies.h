// Lists the copies that kept_copy.h has left on disk.
#pragma once
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace plait::formats::converted {

struct ListedCopy {
  std::filesystem::path folder;
  std::string repository;  // "org/name", or "local/CHECKSUM" if it was made from a folder.
  std::string source;      // These two are the manifest's, and are empty if it cannot be read.
  std::string quantization;
  std::int64_t bytes = 0;
};

std::vector<ListedCopy> list_kept_copies();  // It includes those that were never finished.

}  // namespace plait::formats::converted
