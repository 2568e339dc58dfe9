// Moves bytes between the ranks of a job.
#pragma once
#include <cstddef>
#include <span>
#include <string>

namespace plait::backend {

// Use it from one thread at a time.
class Transport {
 public:
  struct Outgoing {
    int to;
    std::span<const std::byte> bytes;
  };

  struct Incoming {
    int from;
    std::span<std::byte> bytes;  // There must be exactly as many as were sent.
  };

  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int ranks() const = 0;

  // Runs the transfers concurrently, and waits for all of them. Those from one rank to another keep
  // their order. Throws an EngineFailure once any rank is lost.
  virtual void exchange(std::span<const Outgoing> sends, std::span<const Incoming> receives) = 0;

  // A rank calls this when it has fallen out of step with the others. They will then find it lost.
  virtual void abandon(const std::string& reason) = 0;
};

}  // namespace plait::backend
