// A place for the files that a test or a fuzzer writes.
#pragma once
#include <cstdint>
#include <filesystem>
#include <string_view>

#include "support/path.h"

namespace plait::test {

// An empty folder that is removed, with its contents, on destruction.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  const Path& path() const { return path_; }

  // The zeros follow the content, and take no room on the disk.
  Path write(std::string_view relative, std::string_view content, std::int64_t zeros = 0) const;

 private:
  Path path_;
};

}  // namespace plait::test
