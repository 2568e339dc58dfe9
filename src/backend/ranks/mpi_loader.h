// Finds and opens the MPI plug-in. Both functions throw an Error, with the cure, if they cannot.
#pragma once
#include <filesystem>

#include "backend/ranks/mpi_api.h"

namespace plait::backend {

// Looks beside the executable, as in a build folder, and then in ../lib/plait, as when installed.
std::filesystem::path find_mpi_plugin();

Mpi& load_mpi_plugin(const std::filesystem::path& file);

}  // namespace plait::backend
