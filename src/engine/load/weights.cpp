#include "engine/load/weights.h"

#include "base/error.h"
#include "base/heap.h"
#include "base/log.h"
#include "base/progress.h"
#include "engine/options.h"
#include "formats/converted/companion_checksums.h"
#include "formats/converted/kept_copy.h"
#include "formats/weights.h"
#include "models/draft_heads/draft_head.h"

namespace plait::engine {
namespace {

namespace converted = formats::converted;
using program::Weight;
using Source = std::shared_ptr<const program::WeightSource>;

bool belongs_to_hook(const Weight& weight) {
  return weight.tensor.name.starts_with(models::kHookPrefix);
}

// A model's converted weights, and any that a draft head adds to its program.
class HookedSource final : public program::WeightSource {
 public:
  HookedSource(Source own, Source hook) : own_(std::move(own)), hook_(std::move(hook)) {}

  void read(const Weight& weight, int first_panel, std::span<std::byte> out) const override {
    source_of(weight).read(weight, first_panel, out);
  }
  program::MappedWeight in_place(const Weight& weight) const override {
    return source_of(weight).in_place(weight);
  }

 private:
  const WeightSource& source_of(const Weight& weight) const {
    return belongs_to_hook(weight) ? *hook_ : *own_;
  }

  Source own_;
  Source hook_;
};

// Gives null if no draft head adds weights to the model's program.
Source open_hook(const ModelSpec& model) {
  program::Program hook{.weights = model.program.weights};
  std::erase_if(hook.weights, [](const Weight& weight) { return !belongs_to_hook(weight); });
  if (hook.weights.empty()) return nullptr;
  formats::Checkpoint tensors = model.open_tensors();
  std::erase_if(tensors.tensors,
                [](const auto& entry) { return !entry.first.starts_with(models::kHookPrefix); });
  return formats::make_weight_source(std::move(tensors), hook);
}

std::shared_ptr<const backend::Weights> load_from(Source source, const ModelSpec& model,
                                                  backend::Backend& backend) {
  ProgressBar bar("Loading weights");
  const auto progress = [&](std::int64_t loaded, std::int64_t total) { bar.update(loaded, total); };
  auto weights = backend.load(model.program, *source, {progress, model.placement});
  // The memory plan assumes that loading has freed its scratch memory before the KV cache fills.
  source.reset();
  release_free_memory();
  return weights;
}

}  // namespace

std::string follow_manifest(const formats::ModelFiles& files, std::optional<Quantization> asked,
                            program::Program& program) {
  const converted::Manifest manifest = converted::read_manifest(files);
  converted::check_companions(files, manifest);
  const bool as_stored = !asked || name_of(*asked) == manifest.quantization;
  bool rounds_again = false;
  for (Weight& weight : program.weights) {
    if (belongs_to_hook(weight)) continue;
    const program::WeightFormat& stored = manifest.entry_for(weight).format;
    if (as_stored) weight.format = stored;
    rounds_again |= stored != weight.format && !stored.is_float() && !weight.format.is_float();
  }
  if (rounds_again) warn_of_rounding_again(files, manifest.quantization, *asked);
  return as_stored ? manifest.quantization : "";
}

Source open_weights(const ModelSpec& model) {
  if (converted::is_converted(model.config)) {
    return std::make_shared<HookedSource>(converted::open_weights(model.files), open_hook(model));
  }
  return formats::make_weight_source(model.open_tensors(), model.program);
}

std::shared_ptr<const backend::Weights> load_weights(const ModelSpec& model,
                                                     backend::Backend& backend) {
  return load_from(open_weights(model), model, backend);
}

std::shared_ptr<const backend::Weights> load_and_keep_weights(const ModelSpec& model,
                                                              Device& device) {
  std::vector<Weight> own = model.program.weights;
  std::erase_if(own, belongs_to_hook);
  const auto copy = converted::KeptCopy::of(model.files, model.format_name, own);
  if (!copy || converted::is_converted(model.config)) return load_weights(model, device.backend());

  const Source hook = open_hook(model);
  bool is_damaged = false;
  // Any other failure, such as a lack of memory, is not the copy's fault, and leaves it in place.
  try {
    if (const Source kept = copy->open()) {
      return load_from(std::make_shared<HookedSource>(kept, hook), model, device.backend());
    }
  } catch (const converted::DamageError& error) {
    log::warning("The copy in {} cannot be used, so it is made again.", copy->folder().string());
    log::debug("{}", error.what());
    is_damaged = true;
  }
  Source source = open_weights(model);
  if (is_damaged) copy->discard();
  try {
    source = std::make_shared<HookedSource>(copy->make(*source, device.pool()), hook);
  } catch (const Error& error) {
    log::warning(
        "The converted weights are not kept, so the next start converts them again. {} "
        "PLAIT_CACHE names another folder for them, or is `off`.",
        error.what());
  }
  release_free_memory();
  return load_from(std::move(source), model, device.backend());
}

}  // namespace plait::engine
