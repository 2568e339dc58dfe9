#include "support/files.h"

#include <cstdlib>

namespace plait::test {
namespace fs = std::filesystem;

Path fixture(std::string_view relative) {
  return fs::path(PLAIT_ROOT) / "tests" / "fixtures" / relative;
}

// scripts/fetch_test_data.py has the same rule.
Path shared_data(std::string_view relative) {
  const char* named = std::getenv("PLAIT_SHARED_DATA");
  if (named != nullptr && *named != '\0') return fs::path(named) / relative;
  const fs::path root = PLAIT_ROOT;
  const fs::path beside = root.parent_path() / "shared" / "data";
  return (fs::is_directory(beside) ? beside : root / ".cache" / "test-data") / relative;
}

}  // namespace plait::test
