// The collectives that an executor needs for tensor parallelism.
#pragma once
#include "backend/backend.h"

namespace plait::backend {

class Communicator {
 public:
  virtual ~Communicator() = default;

  // Runs the op on rows in main memory, and writes every float of `out`, padding included. All
  // ranks must call it for the same ops in the same order. Throws an Error if one of them is lost.
  virtual void all_gather(const program::AllGather& op, int rows, const Rows& in,
                          const Rows& out) = 0;
};

}  // namespace plait::backend
