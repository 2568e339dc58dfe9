// A short benchmark by which back ends are compared.
#pragma once
#include "backend/backend.h"

namespace plait::backend {

// Both are in seconds for each token.
struct MatmulTimes {
  double decode = 0;
  double prefill = 0;

  // The request has 512 tokens of prompt and 128 of answer, as llama-bench's tests do.
  double request_seconds() const { return 512 * prefill + 128 * decode; }
};

// Times the up and down projections of two 4-bit layers. The defaults are Llama 3 8B's sizes, whose
// 126 MiB of weights come from memory and not from a cache, as a model's do.
MatmulTimes time_matmuls(Backend& backend, int width = 4096, int inner_width = 14336);

}  // namespace plait::backend
