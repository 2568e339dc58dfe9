#include "support/files.h"

#include <random>

#include "base/file.h"

namespace plait::test {
namespace fs = std::filesystem;

fs::path fixture(std::string_view relative) { return fs::path(PLAIT_FIXTURES) / relative; }

fs::path shared_data(std::string_view relative) { return fs::path(PLAIT_SHARED_DATA) / relative; }

TempDir::TempDir() {
  std::random_device random;
  do {
    path_ = fs::temp_directory_path() / ("plait-test-" + std::to_string(random()));
  } while (!fs::create_directory(path_));
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path TempDir::write(std::string_view relative, std::string_view content) const {
  fs::path file = path_ / relative;
  fs::create_directories(file.parent_path());
  write_file(file, content);
  return file;
}

}  // namespace plait::test
