// A stored matrix with LoRA's low-rank update (Hu et al., 2021), which is added as it is read.
#pragma once
#include "formats/checkpoint.h"
#include "formats/per_thread.h"

namespace plait::formats::lora {

// The update is scale * B * A.
struct Delta {
  std::shared_ptr<const StoredTensor> a;  // [rank, inputs]
  std::shared_ptr<const StoredTensor> b;  // [outputs, rank]
  float scale;
};

// The factor whose rows run along those of the matrix that a thread last read.
struct KeptFactor {
  const StoredTensor* owner = nullptr;
  std::vector<float> values;  // [rank][column]
};

// If `transposed`, `base` is [inputs, outputs]. The shapes must fit.
std::shared_ptr<const StoredTensor> make_merged_tensor(std::shared_ptr<const StoredTensor> base,
                                                       Delta delta, bool transposed,
                                                       std::shared_ptr<PerThread<KeptFactor>> kept);

// Returns the max memory that a thread needs to read such a matrix.
std::int64_t merging_bytes(const Delta& delta, std::int64_t stored_columns);

}  // namespace plait::formats::lora
