// libplait_mpi.so, the only code that includes mpi.h or links to an MPI library.
#include <mpi.h>

#include <cstring>
#include <vector>

#include "backend/ranks/mpi_api.h"

// Up to Open MPI 4, a rank sends its warnings to mpirun and waits for the answer. When a peer has
// died, none comes, and the call that noticed never returns. After this function, warnings go to
// stderr. Other MPI libraries lack it, and the weak symbol is then null.
extern "C" [[gnu::weak, gnu::visibility("default")]] void orte_show_help_finalize();

namespace plait::backend {
namespace {

// A handle is a pointer in Open MPI and an int in MPICH.
// NOLINTNEXTLINE(bugprone-sizeof-expression)
constexpr size_t kHandleBytes = sizeof(MPI_Request);
static_assert(kHandleBytes <= sizeof(Mpi::Request::handle));

class SystemMpi final : public Mpi {
 public:
  bool init(int& rank, int& ranks) override {
    int provided = 0;
    if (MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided) != MPI_SUCCESS ||
        provided < MPI_THREAD_SERIALIZED) {
      return false;
    }
    if (orte_show_help_finalize != nullptr) orte_show_help_finalize();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    return true;
  }

  void finalize() override { MPI_Finalize(); }

  int isend(const void* data, int bytes, int to, int tag, Request& request) override {
    MPI_Request handle = MPI_REQUEST_NULL;
    const int status = MPI_Isend(data, bytes, MPI_BYTE, to, tag, MPI_COMM_WORLD, &handle);
    request = wrap(handle);
    return status;
  }

  int irecv(void* data, int bytes, int from, int tag, Request& request) override {
    MPI_Request handle = MPI_REQUEST_NULL;
    const int status = MPI_Irecv(data, bytes, MPI_BYTE, from, tag, MPI_COMM_WORLD, &handle);
    request = wrap(handle);
    return status;
  }

  int test_some(std::span<Request> requests) override {
    handles_.assign(requests.size(), MPI_REQUEST_NULL);
    indices_.resize(requests.size());
    for (size_t at = 0; at < requests.size(); ++at) {
      if (requests[at].is_pending) std::memcpy(&handles_[at], &requests[at].handle, kHandleBytes);
    }
    int completed = 0;
    const int status = MPI_Testsome(static_cast<int>(handles_.size()), handles_.data(), &completed,
                                    indices_.data(), MPI_STATUSES_IGNORE);
    for (int at = 0; at < completed; ++at) requests[indices_[at]] = {};
    return status;
  }

 private:
  static Request wrap(MPI_Request handle) {
    Request request{.is_pending = handle != MPI_REQUEST_NULL};
    std::memcpy(&request.handle, &handle, kHandleBytes);
    return request;
  }

  std::vector<MPI_Request> handles_;
  std::vector<int> indices_;
};

}  // namespace
}  // namespace plait::backend

plait::backend::Mpi* plait_mpi_v1() {
  // It is never destroyed, because the heartbeat thread may still use it while the process exits.
  static auto* const mpi = new plait::backend::SystemMpi();
  return mpi;
}
