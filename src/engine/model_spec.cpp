#include "engine/model_spec.h"

#include "base/heap.h"
#include "base/log.h"
#include "base/progress.h"
#include "engine/options.h"
#include "formats/gguf/model.h"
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

// A quantized file keeps its formats unless others are asked for. Returns their name if it does.
std::string follow_gguf(const formats::ModelFiles& files, std::optional<Quantization> asked,
                        program::Program& program) {
  // This refuses what is not supported, before any weights are downloaded.
  const formats::Checkpoint stored = formats::gguf::make_checkpoint(files.gguf_headers());
  std::string types = formats::gguf::describe_quantization(files.gguf_headers());
  if (types.empty()) return "";
  if (!asked) {
    formats::keep_stored_formats(program, stored);
    return types;
  }
  if (asked == Quantization::q8 || asked == Quantization::q4) {
    log::warning(
        "{} is already quantized ({}), and --quantization {} rounds it again. Leave that option "
        "out to run it as it is.",
        files.name(), types, name_of(*asked));
  }
  return "";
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
  program::Program& program = recorded.program;
  const Quantization chosen = quantization.value_or(
      same_quantization<Quantization>(formats::default_quantization(program)));
  formats::set_weight_formats(program, same_quantization<program::Quantization>(chosen));
  const std::string kept = files.is_gguf() ? follow_gguf(files, quantization, program) : "";
  return {files,
          config,
          std::move(recorded.facts),
          kept.empty() ? std::optional(chosen) : std::nullopt,
          kept.empty() ? std::string(name_of(chosen)) : kept,
          program::compile(std::move(program)),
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
