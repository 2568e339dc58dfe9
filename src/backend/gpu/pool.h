// The memory of the KV cache's pages, or of recurrent states.
#pragma once
#include <optional>
#include <vector>

#include "backend/backend.h"
#include "backend/gpu/command_writer.h"
#include "backend/gpu/queue.h"

namespace plait::backend::gpu {

// Each op has a slot in every page or state, made of units that kernels treat separately: heads, or
// blocks of columns. A buffer holds some units of one slot for all ids, as [id][unit], so a kernel
// needs one binding whatever pages it meets.
struct PoolPlan {
  struct Slot {
    int units;
    std::int64_t unit_bytes;  // It is a whole number of vectors.
  };
  struct Part {
    int slot;
    int first_unit;
    int units;
    std::int64_t unit_bytes;
  };

  PoolPlan() = default;
  // A buffer exceeds `preferred_bytes` only if it holds a single unit.
  PoolPlan(const std::vector<Slot>& slots, int id_count, std::int64_t max_buffer_bytes,
           std::int64_t preferred_bytes = INT64_MAX);

  std::int64_t staging_bytes() const;

  std::vector<Part> parts;
  int ids = 0;
  // The device's limit on a buffer's size sets this.
  int max_ids = std::numeric_limits<int>::max();
  std::int64_t bytes_each = 0;
};

// Its memory starts as zeros.
class Pool {
 public:
  struct Part : PoolPlan::Part {
    std::unique_ptr<Buffer> buffer;
  };

  Pool(Queue& queue, const PoolPlan& plan, std::string_view purpose);

  std::span<const Part> parts() const { return parts_; }
  std::span<const Part> parts(int slot) const;
  void submit_copies(std::span<const PageCopy> copies);

 private:
  void fill_with_zeros();
  Recordings record_copies() const;

  Queue& queue_;
  std::vector<Part> parts_;
  std::optional<Outbox> copies_;
  Recordings copying_;
};

}  // namespace plait::backend::gpu
