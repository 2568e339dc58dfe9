#include "engine/load/vision.h"

#include "base/error.h"
#include "base/log.h"
#include "base/platform.h"
#include "engine/options.h"
#include "formats/converted/kept_copy.h"
#include "formats/converted/writer.h"
#include "formats/hub/settings.h"
#include "formats/json_file.h"
#include "formats/lora/adapter.h"
#include "formats/vision/tower_tensors.h"
#include "formats/weights.h"
#include "models/vision/vision.h"
#include "program/compile.h"
#include "program/format_choice.h"

namespace plait::engine {
namespace {

using TowerSource = std::shared_ptr<const program::WeightSource>;

// The model has no tower that plait can run, and nothing is wrong with its files.
class TextOnly : public Error {
 public:
  using Error::Error;
};

[[noreturn]] void refuse_for_lack_of_tower(const ModelSpec& model) {
  if (model.files.is_gguf()) {
    fail<TextOnly>(
        "This model takes only text, since it has no mmproj file beside it. If one was published "
        "with it, name that with --mmproj.");
  }
  if (formats::converted::is_converted(model.config)) {
    fail<TextOnly>(
        "This model takes only text. If it was converted from one that takes images, convert that "
        "again.");
  }
  fail<TextOnly>("This model takes only text.");
}

image::Processor find_processor(const formats::TowerFiles& files, const models::Multimodal& model,
                                const image::Family& family) {
  if (files.config.has(formats::kStatedSection)) return models::stated_processor(model, family);
  const auto folder = files.find_processor_folder();
  const auto processor = folder ? image::read_processor(*folder, family) : std::nullopt;
  if (processor) return *processor;
  fail<TextOnly>(
      "This model takes only text, since it has no image processor. Add the "
      "preprocessor_config.json of the model that it was made from.");
}

// A tower is small beside its text model, and suffers more from rounding.
Quantization quantization_for_tower(const ModelSpec& model) {
  const Quantization own = model.quantization.value_or(Quantization::q8);
  return own == Quantization::f32 || own == Quantization::f16 ? own : Quantization::q8;
}

void merge_adapter(const std::string& lora, VisionSpec& vision) {
  const formats::lora::Adapter adapter{formats::ModelFiles(lora)};
  if (!adapter.changes_tower()) return;
  vision.open_tensors = [merge = adapter.fit_tower({.weights = vision.tower.weights()}),
                         open = vision.open_tensors] { return merge(open()); };
}

VisionSpec read_vision(const EngineConfig& config, const formats::Config& text,
                       const ModelSpec& model) {
  const Quantization quantization = quantization_for_tower(model);
  const auto files = formats::find_tower_files(model.files, text,
                                               {config.mmproj, quantization == Quantization::f32});
  if (!files) refuse_for_lack_of_tower(model);
  const models::Multimodal multimodal{files->config, text, model.hparams};
  std::optional<models::Vision> recorded = models::record_vision(multimodal);
  if (!recorded) {
    fail<TextOnly>("This model takes only text, since plait has no vision tower for {}.",
                   files->config.text("model_type", "its family"));
  }
  const image::Processor processor = find_processor(*files, multimodal, recorded->processor);
  models::Tower& tower = recorded->tower;
  if (!formats::converted::is_converted(text) && files->lacks_weights(tower.weights())) {
    fail<TextOnly>("This model takes only text, since its weights have no vision tower.");
  }
  models::check_processor_suits(tower, processor);
  for (program::Program* stage : {&tower.encoder, &tower.projector}) {
    program::choose_formats(*stage, static_cast<program::Quantization>(quantization));
    *stage = program::compile(std::move(*stage));
  }
  const auto open = [open_all = files->open_tensors, weights = tower.weights()] {
    return formats::as_tower_weights(open_all(), weights);
  };
  VisionSpec vision{std::move(tower),
                    processor,
                    recorded->tokens,
                    std::string(name_of(quantization)),
                    open,
                    files};
  if (!model.lora.empty()) merge_adapter(model.lora, vision);
  return vision;
}

// The weights keep the formats that they have. Only stored formats can add ops of their own.
void record_with_images(ModelSpec& model) {
  models::Model recorded = models::record(model.config, {}, image_tokens_of(model));
  program::Program program =
      model.quantization
          ? program::compile(std::move(recorded.program))
          : make_model_spec(model.files, model.config, std::move(recorded), std::nullopt).program;
  PLAIT_CHECK(program.weights.size() == model.program.weights.size());
  program.weights = std::move(model.program.weights);
  model.program = std::move(program);
}

// The tower has a copy apart from the text model's, which thus stays valid with or without it.
std::optional<formats::converted::KeptCopy> copy_of_tower(
    const ModelSpec& model, std::span<const program::Weight> weights) {
  namespace converted = formats::converted;
  const formats::TowerFiles& files = model.vision->files.value();
  const auto cache = formats::hub::plait_cache();
  if (!cache || model.files.origin().empty() || files.files.origin() != model.files.origin() ||
      !model.lora.empty() || converted::is_converted(model.config)) {
    return std::nullopt;
  }
  const std::string name = model.files.name() + (files.mmproj.empty() ? "" : "/" + files.mmproj);
  return converted::KeptCopy::in(
      *cache, name, converted::start_manifest(model.files, "tower-" + model.vision->format_name),
      weights);
}

}  // namespace

void attach_vision(const EngineConfig& config, const formats::Config& text, ModelSpec& model) {
  if (config.text_only && !config.mmproj.empty()) {
    fail<UsageError>(
        "--text-only leaves out the tower that --mmproj names. Give only one of them.");
  }
  if (config.text_only) {
    model.why_no_images = "This model takes only text, since it was loaded with --text-only.";
    return;
  }
  if (!kTakesImages) {
    model.why_no_images = "In WebAssembly, models take only text.";
    return;
  }
  try {
    if (model.embedding) fail<TextOnly>("{} takes only text.", model.files.name());
    model.vision = std::make_shared<const VisionSpec>(read_vision(config, text, model));
  } catch (const Error& error) {
    if (!config.mmproj.empty()) throw;
    model.why_no_images = error.what();
    if (dynamic_cast<const TextOnly*>(&error) != nullptr) return;
    model.why_no_images.insert(0,
                               "This model takes only text, since its vision tower did not load. ");
    log::warning("{}", model.why_no_images);
    return;
  }
  record_with_images(model);
}

const models::ImageTokens* image_tokens_of(const ModelSpec& model) {
  return model.vision ? &model.vision->tokens : nullptr;
}

TowerSource read_tower_weights(const ModelSpec& model) {
  if (formats::converted::is_converted(model.config)) {
    return formats::converted::open_weights(model.files);
  }
  try {
    return formats::make_weight_source(model.vision->open_tensors(),
                                       {.weights = model.vision->tower.weights()});
  } catch (const Error& error) {
    fail("{} --text-only runs the model without its vision tower.", error.what());
  }
}

TowerSource open_tower_weights(const ModelSpec& model, Device& device) {
  namespace converted = formats::converted;
  const std::vector<program::Weight> weights = model.vision->tower.weights();
  if (const std::string& mmproj = model.vision->files.value().mmproj; !mmproj.empty()) {
    log::info("The vision tower is the file {}.", formats::text_excerpt(mmproj));
  }
  const auto copy = copy_of_tower(model, weights);
  if (!copy) return read_tower_weights(model);
  try {
    if (auto kept = copy->open()) {
      kept->verify_all();
      return kept;
    }
  } catch (const converted::DamageError& error) {
    log::warning("The copy in {} cannot be used, so it is made again.", copy->folder().string());
    log::debug("{}", error.what());
    copy->discard();
  }
  TowerSource source = read_tower_weights(model);
  try {
    return copy->make([&](const std::filesystem::path& folder, converted::Manifest& manifest) {
      converted::write_weights(folder, manifest, weights, *source, device.pool(),
                               converted::KeptCopy::kSpareBytes);
    });
  } catch (const Error& error) {
    log::warning("The converted vision tower is not kept. {}", error.what());
    return source;
  }
}

}  // namespace plait::engine
