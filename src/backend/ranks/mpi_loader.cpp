#include "backend/ranks/mpi_loader.h"

#include <array>

#include "base/error.h"
#include "base/process.h"
#include "base/shared_library.h"

namespace plait::backend {

std::filesystem::path find_mpi_plugin() {
  const std::string name = library_file_name("plait_mpi");
  const std::filesystem::path beside = own_executable().parent_path();
  const std::filesystem::path installed = beside.parent_path() / "lib/plait";
  for (const std::filesystem::path& folder : {beside, installed}) {
    std::error_code ignored;
    if (std::filesystem::exists(folder / name, ignored)) return folder / name;
  }
  fail(
      "Ranks need plait's MPI plug-in, {}, which is in neither {} nor {}. If you copied plait "
      "here, "
      "copy that file too. Otherwise install MPI with its headers (on Debian and Ubuntu, "
      "openmpi-bin and libopenmpi-dev), and build or install plait again.",
      name, beside.string(), installed.string());
}

Mpi& load_mpi_plugin(const std::filesystem::path& file) {
  try {
    decltype(&plait_mpi_v1) entry = nullptr;
    SharedLibrary(std::array{file.string()}).bind(entry, "plait_mpi_v1");
    return *entry();
  } catch (const Error& error) {
    fail(
        "Ranks need MPI, and {}. Install the MPI that plait was built with (on Debian and Ubuntu, "
        "openmpi-bin), or build plait again.",
        error.what());
  }
}

}  // namespace plait::backend
