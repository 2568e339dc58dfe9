#include "engine/load/served_model.h"

#include "base/error.h"
#include "base/platform.h"
#include "engine/load/calibration.h"
#include "engine/load/vision.h"
#include "formats/converted/manifest.h"
#include "formats/lora/adapter.h"
#include "formats/tensor_checks.h"

namespace plait::engine {
namespace {

// transformers applies an adapter that lies in a model's folder. But merged weights are often saved
// beside their adapter too, and nothing tells the two cases apart.
void refuse_unnamed_adapter(const formats::ModelFiles& files) {
  if (!files.is_folder() || !files.first_of({"adapter_config.json"}) ||
      !files.first_of({"adapter_model.safetensors", "adapter_model.bin"})) {
    return;
  }
  fail(
      "{0} holds both a model and an adapter. To apply the adapter, give --lora {0}. If it is "
      "already merged into the weights, move adapter_config.json out of the folder.",
      files.name());
}

ModelSpec with_adapter(const EngineConfig& config, ModelSpec model) {
  if (config.lora.empty()) {
    refuse_unnamed_adapter(model.files);
    return model;
  }
  if (formats::converted::is_converted(model.config)) {
    fail(
        "{} is a converted model, so --lora cannot be merged into it. Give --lora with the "
        "original model, to this command or to convert.",
        model.files.name());
  }
  if (!model.quantization) {
    fail(
        "{} is already quantized ({}), so --lora cannot be merged into it as it is. Name the "
        "original model, or give --quantization q8 to decode it, merge and round again.",
        model.files.name(), model.format_name);
  }

  const formats::lora::Adapter adapter{formats::ModelFiles(config.lora)};
  const bool unties = adapter.unties_tables_of(model.program);
  if (unties) {
    const formats::Config untied = formats::lora::Adapter::untied(model.config);
    // The merge copies the embedding to the lm_head, which must not replace a different one.
    const auto open_tied = [open = model.open_tensors, tied = model.program] {
      formats::Checkpoint tensors = open();
      formats::refuse_own_lm_head(tensors, tied);
      return tensors;
    };
    model = make_model_spec(model.files, untied, models::record(untied), model.quantization);
    model.open_tensors = open_tied;
  }
  const formats::lora::Merger merge = adapter.fit(model.program, unties);
  model.open_tensors = [merge, open = model.open_tensors] { return merge(open()); };
  model.reader_bytes += merge.reader_bytes();
  model.lora = config.lora;
  return model;
}

}  // namespace

ModelSpec read_served_model(const EngineConfig& config) {
  ModelSpec model = read_model_spec(config.model, config.quantization);
  const formats::Config as_read = model.config;
  model = with_adapter(config, std::move(model));
  // Calibration takes minutes, which is worth it only if the result can be kept.
  if (kCanWriteFiles && needs_calibration(model)) {
    model.calibrated_from = std::make_shared<const ModelSpec>(model);
  }
  attach_vision(config, as_read, model);
  return model;
}

}  // namespace plait::engine
