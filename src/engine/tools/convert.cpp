#include "engine/tools/convert.h"

#include "base/error.h"
#include "base/log.h"
#include "base/temp_folder.h"
#include "engine/load/mtp_head.h"
#include "engine/load/served_model.h"
#include "engine/load/text_processor.h"
#include "engine/load/vision.h"
#include "engine/load/weights.h"
#include "engine/options.h"
#include "formats/converted/companion_checksums.h"
#include "formats/converted/writer.h"

namespace plait::engine {
namespace {

namespace converted = formats::converted;

// Reordered columns need ops that the config alone does not imply.
void check_plain_columns(const ModelSpec& model) {
  for (const program::Weight& weight : model.program.weights) {
    if (weight.tensor.stored_columns == 0) continue;
    fail(
        "{} cannot be converted as it is, because {} keeps its columns in another order. Serve it "
        "directly, or give --quantization q8 or q4 to round it again.",
        model.files.name(), model.format_name);
  }
}

// Sampling settings are copied as they are, for whoever serves the folder to follow or replace.
void check_tokenizer(const ModelSpec& model, const std::string& lora = {}) {
  [[maybe_unused]] const TextProcessor processor(model,
                                                 {.lora = lora, .generation_config = "none"});
}

converted::MoreWeights weights_of_mtp_head(const ModelSpec& model) {
  try {
    const std::optional<ModelSpec> head = read_mtp_head(model);
    if (head) return {head->program.weights, open_weights(*head)};
  } catch (const Error& error) {
    log::warning("The model's MTP head is left out. {}", error.what());
  }
  return {};
}

std::vector<converted::MoreWeights> other_weights(const ModelSpec& model) {
  std::vector more = {weights_of_mtp_head(model)};
  if (model.vision) more.push_back({model.vision->tower.weights(), read_tower_weights(model)});
  return more;
}

}  // namespace

Conversion convert_model(const EngineConfig& config, const std::filesystem::path& folder,
                         const std::optional<CalibrationText>& text) {
  check_config(config);
  const ModelSpec model = read_served_model(config);
  check_plain_columns(model);
  if (text && !model.calibrated_from) {
    fail(
        "--calibrate is for rounding a model that generates text to q2, q3, q4, q5 or q6, and {} "
        "would be written as {}. Give such a --quantization, or leave --calibrate out.",
        model.files.name(), model.format_name);
  }
  TempFolder temp(folder);
  temp.check_target();
  check_tokenizer(model, config.lora);  // It should fail before the weights are downloaded.

  Device device({.device = "cpu", .threads = config.threads});
  converted::Manifest manifest = converted::start_manifest(model.files, model.format_name);
  if (model.calibrated_from) {
    const calibration::Effort& effort = calibration::kBestEffort;
    calibration::Windows windows =
        calibration_windows(model, effort, text.value_or(CalibrationText()));
    check_calibration_fits(model, effort, static_cast<int>(windows.tokens.size()), device.threads(),
                           host_budget(config));
    open_weights(model);  // A fault in the model must not pass for one of its head.
    write_calibrated_weights(temp.path(), manifest, model.program, *open_weights(model),
                             std::move(windows), effort, device.pool(), 0, other_weights(model));
  } else {
    const auto source = open_weights(model);
    converted::write_weights(temp.path(), manifest, model.program.weights, *source, device.pool(),
                             0, {}, other_weights(model));
  }
  std::optional<formats::ModelFiles> adapter;
  if (!config.lora.empty()) adapter.emplace(config.lora);
  converted::write_companions(temp.path(), model.files, model.config, adapter ? &*adapter : nullptr,
                              model.vision ? &model.vision->files.value() : nullptr);
  manifest.files = converted::hash_companions(temp.path());
  converted::write_manifest(temp.path() / converted::kManifestFile, manifest);
  // The original may be deleted next, so the copy must be known to open.
  const ModelSpec copy = read_served_model({.model = temp.path().string()});
  check_tokenizer(copy);
  if (model.vision && !copy.vision) fail("The conversion failed. {}", copy.why_no_images);
  temp.publish();

  Conversion result{model.format_name, 0, model.program.parameter_count()};
  if (model.vision) {
    result.parameters +=
        program::Program{.weights = model.vision->tower.weights()}.parameter_count();
  }
  for (const auto& [key, entry] : manifest.weights) result.weights_bytes += entry.extent.bytes;
  return result;
}

}  // namespace plait::engine
