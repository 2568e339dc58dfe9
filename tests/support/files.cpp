#include "support/files.h"

namespace plait::test {
namespace fs = std::filesystem;

fs::path fixture(std::string_view relative) { return fs::path(PLAIT_FIXTURES) / relative; }

fs::path shared_data(std::string_view relative) { return fs::path(PLAIT_SHARED_DATA) / relative; }

}  // namespace plait::test
