#include "engine/model_spec.h"

#include "base/heap.h"
#include "base/progress.h"
#include "formats/weights.h"
#include "program/compile.h"

namespace plait::engine {
namespace {

template <class To, class From>
To same_quantization(From from) {
  static_assert(int(To::f32) == int(From::f32) && int(To::f16) == int(From::f16) &&
                int(To::q8) == int(From::q8) && int(To::q4) == int(From::q4));
  return static_cast<To>(from);
}

}  // namespace

ModelSpec read_model_spec(std::string_view model, std::optional<Quantization> quantization) {
  const formats::ModelFiles files(model);
  const formats::Config config = formats::read_model_config(files);
  models::check_not_a_head(files, config);
  return make_model_spec(files, config, models::record(config), quantization);
}

ModelSpec make_model_spec(const formats::ModelFiles& files, const formats::Config& config,
                          models::Model recorded, std::optional<Quantization> quantization) {
  if (!quantization) {
    quantization = same_quantization<Quantization>(formats::default_quantization(recorded.program));
  }
  formats::set_weight_formats(recorded.program,
                              same_quantization<program::Quantization>(*quantization));
  return {files,
          config,
          std::move(recorded.facts),
          *quantization,
          program::compile(std::move(recorded.program)),
          [files] { return formats::open_checkpoint(files); }};
}

std::vector<ModelSpec> for_context(std::vector<ModelSpec> models, std::optional<int> tokens) {
  for (ModelSpec& model : models) {
    if (tokens) model.program.limit_context(*tokens);
  }
  return models;
}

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
