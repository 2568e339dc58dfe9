// Where tests find their inputs, and a place for their outputs.
#pragma once
#include <gtest/gtest.h>

#include <filesystem>
#include <string_view>

namespace plait::test {

std::filesystem::path fixture(std::string_view relative);      // Under tests/fixtures.
std::filesystem::path shared_data(std::string_view relative);  // May not exist.

// An empty folder that is removed, with its contents, on destruction.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path write(std::string_view relative, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

}  // namespace plait::test

#define SKIP_WITHOUT(path) \
  if (!std::filesystem::exists(path)) GTEST_SKIP() << "needs the public test file " << (path)
