// The transport between processes, on one machine or several.
#pragma once
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "backend/ranks/mpi_api.h"
#include "backend/ranks/transport.h"

namespace plait::backend {

struct MpiSettings {
  // If this is rank 0 and it started the job itself, this says why the job has ended, once it has.
  std::function<std::optional<std::string>()> why_ended;
  // In such a job, the launcher ends the others when rank 0 dies. They therefore need not take its
  // silence for a loss, and Ctrl-Z works.
  bool trusts_first_rank = false;
};

// Joins the job that this process was launched in, which it can do only once. Waits sleep, unless
// they are short. A thread exchanges heartbeats with all other ranks. When one is lost, exchanges
// throw, and two seconds later the process ends with status 1 if it has not done so by itself.
std::unique_ptr<Transport> make_mpi_transport(Mpi& mpi, MpiSettings settings);

}  // namespace plait::backend
