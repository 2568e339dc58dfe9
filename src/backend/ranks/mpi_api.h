// The few calls of MPI that ranks need. They live in a plug-in (mpi_plugin/) that is compiled
// against the system's mpi.h, so that plait itself builds and starts without MPI.
#pragma once
#include <cstdint>
#include <span>

namespace plait::backend {

// All messages are bytes on MPI_COMM_WORLD. Calls return MPI's error code, which is 0 on success,
// and must not overlap.
class Mpi {
 public:
  struct Request {
    std::uint64_t handle = 0;  // It holds the bytes of an MPI_Request.
    bool is_pending = false;
  };

  virtual ~Mpi() = default;

  // Returns whether MPI has started, with support for calls from several threads in turn.
  virtual bool init(int& rank, int& ranks) = 0;
  // No request may be pending, and every message that was sent must have been received.
  virtual void finalize() = 0;

  virtual int isend(const void* data, int bytes, int to, int tag, Request& request) = 0;
  virtual int irecv(void* data, int bytes, int from, int tag, Request& request) = 0;

  // Makes progress without waiting, and clears `is_pending` of the requests that have completed.
  virtual int test_some(std::span<Request> requests) = 0;
};

}  // namespace plait::backend

// The plug-in's only export. Raise its number whenever the class above changes.
extern "C" [[gnu::visibility("default")]] plait::backend::Mpi* plait_mpi_v1();
