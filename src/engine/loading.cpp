#include "engine/loading.h"

#include "base/heap.h"
#include "base/progress.h"
#include "formats/weights.h"

namespace plait::engine {

std::shared_ptr<const backend::Weights> load_weights(const ModelSpec& model,
                                                     backend::Backend& backend) {
  auto source = formats::make_weight_source(model.open_tensors(), model.program);
  ProgressBar bar("Loading weights");
  auto weights = backend.load(model.program, *source, [&](std::int64_t loaded, std::int64_t total) {
    bar.update(loaded, total);
  });
  // The memory plan counts on loading's scratch being gone before the KV cache fills.
  source.reset();
  release_free_memory();
  return weights;
}

}  // namespace plait::engine
