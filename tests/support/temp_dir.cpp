#include "support/temp_dir.h"

#include <random>

#include "base/file.h"

namespace plait::test {
namespace fs = std::filesystem;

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

Path TempDir::write(std::string_view relative, std::string_view content, std::int64_t zeros) const {
  fs::path file = path_ / relative;
  fs::create_directories(file.parent_path());
  write_file(file, content);
  if (zeros > 0) fs::resize_file(file, content.size() + zeros);
  return file;
}

}  // namespace plait::test
