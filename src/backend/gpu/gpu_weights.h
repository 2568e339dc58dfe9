// Weights in a GPU's memory.
#pragma once
#include <map>
#include <memory>
#include <vector>

#include "backend/backend.h"
#include "backend/gpu/driver.h"
#include "base/thread_pool.h"

namespace plait::backend::gpu {

// A part is whole panels of a matrix, or all of a vector. A matrix has several if no buffer can
// hold it.
struct WeightPart {
  int first_row;
  int rows;  // This includes the padding.
  int buffer;
  std::int64_t offset;
  std::int64_t bytes;
};

// Weights lie in the order of the program's list, so experts of one shape are evenly spaced. A
// buffer ends with the points of each lattice that its weights use. A borrowed weight has no parts.
struct WeightPlacement {
  WeightPlacement(const program::Program& program, std::int64_t max_buffer_bytes);

  std::int64_t bytes() const;

  std::vector<std::vector<WeightPart>> parts;  // There is a list for each weight.
  std::vector<std::int64_t> buffer_bytes;
  std::vector<std::map<program::Lattice, std::int64_t>> point_offsets;  // Each buffer has a map.
};

// Kernels have no binding to spare for a lattice's points, so that of its matrices reaches them.
struct MatrixBinding {
  Range range;
  int points_at = 0;
};

class GpuWeights final : public Weights {
 public:
  GpuWeights(std::shared_ptr<Device> device, const program::Program& program,
             const program::WeightSource& source, ThreadPool& pool,
             const Backend::LoadOptions& options);

  const std::vector<WeightPart>& parts(program::WeightId id) const {
    return placement_.parts[static_cast<size_t>(id)];
  }
  Range range(const WeightPart& part) const {
    return {buffers_[part.buffer].get(), part.offset, part.bytes};
  }
  Range vector(program::WeightId id) const { return range(parts(id).front()); }
  MatrixBinding matrices(const WeightPart& part, const program::WeightFormat& format) const;

 private:
  void upload(const program::Program& program, const program::WeightSource& source,
              ThreadPool& pool, const Backend::Progress& progress);
  std::vector<WeightPart> borrow(const program::Weight& wanted, const GpuWeights& lender);

  std::shared_ptr<Device> device_;
  WeightPlacement placement_;
  std::vector<std::shared_ptr<Buffer>> buffers_;  // Those of borrowed weights come last.
  std::vector<std::pair<program::Weight, program::WeightId>> tables_;  // These can be lent.
};

// `what` is something that cannot be split, such as "a row of activations".
[[noreturn]] void fail_to_fit_a_buffer(std::string_view what, std::int64_t bytes,
                                       std::int64_t max_buffer_bytes);

}  // namespace plait::backend::gpu
