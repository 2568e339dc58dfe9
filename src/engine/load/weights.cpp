#include "engine/load/weights.h"

#include <functional>
#include <optional>

#include "base/digest.h"
#include "base/error.h"
#include "base/heap.h"
#include "base/log.h"
#include "base/platform.h"
#include "base/progress.h"
#include "base/temp_folder.h"
#include "engine/load/calibration.h"
#include "engine/load/identity.h"
#include "engine/options.h"
#include "formats/converted/companion_checksums.h"
#include "formats/converted/kept_copy.h"
#include "formats/converted/writer.h"
#include "formats/hub/settings.h"
#include "formats/lora/adapter_set.h"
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
                                                  backend::Backend& backend,
                                                  const Lender& lender = nullptr) {
  if (model.adapter_set) source = model.adapter_set->beside(std::move(source));
  ProgressBar bar("Loading weights");
  const auto progress = [&](std::int64_t loaded, std::int64_t total) { bar.update(loaded, total); };
  auto weights = backend.load(model.program, *source, {progress, model.placement, lender});
  // The memory plan assumes that loading has freed its scratch memory before the KV cache fills.
  source.reset();
  release_free_memory();
  return weights;
}

// The copy of a folder, or of a model with an adapter, is named by where those are, and is checked
// by what they hold. Gives nothing if the cache is off.
std::optional<converted::KeptCopy> calibrated_copy(const ModelSpec& model) {
  const auto cache = formats::hub::plait_cache();
  if (!cache) return std::nullopt;
  converted::Manifest wanted = converted::start_manifest(model.files, model.format_name);
  std::string name = model.files.name();
  if (wanted.source.empty() || !model.lora.empty()) {
    wanted.source = converted::format_checksum(identify_weights(model));
    Digest place;
    for (const std::string& part : {name, model.lora}) {
      place.add(part.empty() ? part : std::filesystem::weakly_canonical(part).string());
    }
    name = "local/" + converted::format_checksum(place.value());
  }
  return converted::KeptCopy::in(*cache, name, std::move(wanted), model.program.weights);
}

// Loads a model through a converted copy. Calibrated weights always pass through a file, so that
// they are never in memory twice.
class CopyLoader {
 public:
  // `own` has the weights that a copy holds.
  CopyLoader(const ModelSpec& model, std::span<const Weight> own, Device& device, Lender lender)
      : model_(model),
        plain_(model.calibrated_from ? *model.calibrated_from : model),
        own_(own),
        device_(device),
        lender_(std::move(lender)),
        hook_(open_hook(model)) {}

  std::shared_ptr<const backend::Weights> load(const std::optional<converted::KeptCopy>& copy) {
    bool is_damaged = false;
    // Any other failure, such as a lack of memory, is not the copy's fault, and leaves it in place.
    try {
      if (Source kept = copy ? copy->open() : nullptr) return load_with_hook(std::move(kept));
    } catch (const converted::DamageError& error) {
      log::warning("The copy in {} cannot be used, so it is made again.", copy->folder().string());
      log::debug("{}", error.what());
      is_damaged = true;
    }
    // This comes first, since a fault in the model must not pass for one of the cache.
    Source source = open_weights(plain_);
    if (is_damaged) copy->discard();
    std::optional<ScratchFolder> scratch;
    if (Source kept = copy ? try_to_keep(*copy, *source) : nullptr) {
      source = std::move(kept);
    } else if (model_.calibrated_from) {
      scratch.emplace("Calibration writes its result to disk", "PLAIT_CACHE or TMPDIR");
      const auto manifest = converted::start_manifest(plain_.files, plain_.format_name);
      source = make(converted::KeptCopy::in(scratch->path(), "model", manifest, own_), *source, 0);
    }
    release_free_memory();
    return load_with_hook(std::move(source));
  }

 private:
  std::shared_ptr<const backend::Weights> load_with_hook(Source source) const {
    return load_from(std::make_shared<HookedSource>(std::move(source), hook_), model_,
                     device_.backend(), lender_);
  }

  Source make(const converted::KeptCopy& copy, const program::WeightSource& source,
              std::int64_t spare_bytes) {
    return copy.make([&](const std::filesystem::path& folder, converted::Manifest& manifest) {
      has_written_ = true;
      if (model_.calibrated_from) {
        const calibration::Effort& effort = calibration::kQuickEffort;
        write_calibrated_weights(folder, manifest, plain_.program, source,
                                 calibration_windows(plain_, effort), effort, device_.pool(),
                                 spare_bytes);
      } else {
        converted::write_weights(folder, manifest, own_, source, device_.pool(), spare_bytes);
      }
    });
  }

  // Gives null if the cache cannot take the copy.
  Source try_to_keep(const converted::KeptCopy& copy, const program::WeightSource& source) {
    try {
      Source made = make(copy, source, converted::KeptCopy::kSpareBytes);
      if (has_written_) {
        log::info("The {} weights are kept in {}.",
                  model_.calibrated_from ? "calibrated" : "converted", copy.folder().string());
      }
      return made;
    } catch (const Error& error) {
      log::warning(
          "The converted weights are not kept, so the next start converts them again. {} "
          "PLAIT_CACHE names another folder for them, or is `off`.",
          error.what());
      return nullptr;
    }
  }

  const ModelSpec& model_;
  const ModelSpec& plain_;  // It is the model as it is converted.
  std::span<const Weight> own_;
  Device& device_;
  Lender lender_;
  Source hook_;
  bool has_written_ = false;  // Another process may make the copy while this one waits.
};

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
  program::Program own{.weights = formats::lora::without_factors(model.program).weights};
  std::erase_if(own.weights, std::mem_fn(&Weight::is_borrowed));
  return formats::make_weight_source(model.open_tensors(), own);
}

std::shared_ptr<const backend::Weights> load_weights(const ModelSpec& model,
                                                     backend::Backend& backend) {
  PLAIT_CHECK(!model.calibrated_from);
  return load_from(open_weights(model), model, backend);
}

std::shared_ptr<const backend::Weights> load_and_keep_weights(const ModelSpec& model,
                                                              Device& device, Keep keep,
                                                              const Lender& lender) {
  if (!kCanWriteFiles) return load_from(open_weights(model), model, device.backend(), lender);
  if (const auto& plain = model.calibrated_from) {
    return CopyLoader(model, plain->program.weights, device, lender).load(calibrated_copy(*plain));
  }
  std::vector<Weight> own = formats::lora::without_factors(model.program).weights;
  std::erase_if(own, belongs_to_hook);
  std::erase_if(own, std::mem_fn(&Weight::is_borrowed));
  const auto copy = converted::KeptCopy::of(model.files, model.format_name, own);
  if (!copy || keep != Keep::always || !model.lora.empty() ||
      converted::is_converted(model.config)) {
    return load_from(open_weights(model), model, device.backend(), lender);
  }
  return CopyLoader(model, own, device, lender).load(copy);
}

}  // namespace plait::engine
