#include "engine/load/weights.h"

#include <functional>
#include <mutex>
#include <random>

#include "base/digest.h"
#include "base/error.h"
#include "base/heap.h"
#include "base/log.h"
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

// Gives null if there is no copy that can be used. `is_damaged` then says why.
std::shared_ptr<const backend::Weights> load_copy(const converted::KeptCopy& copy,
                                                  const ModelSpec& model, Device& device,
                                                  bool& is_damaged,
                                                  const Lender& lender = nullptr) {
  // Any other failure, such as a lack of memory, is not the copy's fault, and leaves it in place.
  const Source hook = open_hook(model);
  try {
    if (const Source kept = copy.open()) {
      return load_from(std::make_shared<HookedSource>(kept, hook), model, device.backend(), lender);
    }
  } catch (const converted::DamageError& error) {
    log::warning("The copy in {} cannot be used, so it is made again.", copy.folder().string());
    log::debug("{}", error.what());
    is_damaged = true;
  }
  return nullptr;
}

// The copy of a folder, or of a model with an adapter, is named by where those are, and is checked
// by what they hold.
converted::KeptCopy calibrated_copy(const ModelSpec& model, const std::filesystem::path& cache) {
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
  return converted::KeptCopy::in(cache, name, std::move(wanted), model.program.weights);
}

// A private folder in the system's temporary one. Its files stay readable while they are open.
class ScratchFolder {
 public:
  ScratchFolder() {
    std::error_code error;
    path_ = std::filesystem::temp_directory_path(error) /
            fmt::format("plait-{:08x}", std::random_device()());
    if (error || !create_directory(path_, error)) {
      fail(
          "Calibration writes its result to disk, but {} cannot be made: {}. Set PLAIT_CACHE or "
          "TMPDIR to a folder with room.",
          path_.string(), error.message());
    }
    permissions(path_, std::filesystem::perms::owner_all, error);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    if (remove_tree(path_)) return;
    // Windows keeps a file until it is closed.
    static Leftovers leftovers;
    const std::lock_guard lock(leftovers.mutex);
    leftovers.paths.push_back(path_);
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  struct Leftovers {
    ~Leftovers() {
      for (const std::filesystem::path& path : paths) remove_tree(path);
    }

    std::mutex mutex;
    std::vector<std::filesystem::path> paths;
  };

  std::filesystem::path path_;
};

void warn_of_no_copy(const Error& error) {
  log::warning(
      "The converted weights are not kept, so the next start converts them again. {} "
      "PLAIT_CACHE names another folder for them, or is `off`.",
      error.what());
}

// The result always passes through a file, so that it is never in memory twice.
std::shared_ptr<const backend::Weights> load_calibrated(const ModelSpec& model, Device& device) {
  const ModelSpec& plain = *model.calibrated_from;
  const auto make = [&](const converted::KeptCopy& copy, std::int64_t spare_bytes) {
    const Source made = copy.make([&](const auto& folder, converted::Manifest& manifest) {
      const calibration::Effort& effort = calibration::kQuickEffort;
      write_calibrated_weights(folder, manifest, plain, calibration_windows(plain, effort), effort,
                               device.pool(), spare_bytes);
    });
    release_free_memory();
    return std::make_shared<HookedSource>(made, open_hook(model));
  };
  Source source;
  if (const auto cache = formats::hub::plait_cache()) {
    const converted::KeptCopy copy = calibrated_copy(plain, *cache);
    bool is_damaged = false;
    if (auto weights = load_copy(copy, model, device, is_damaged)) return weights;
    open_weights(plain);  // A fault in the model must not pass for one of the cache.
    if (is_damaged) copy.discard();
    try {
      source = make(copy, converted::KeptCopy::kSpareBytes);
      log::info("The calibrated weights are kept in {}.", copy.folder().string());
    } catch (const Error& error) {
      warn_of_no_copy(error);
    }
  }
  std::optional<ScratchFolder> scratch;
  if (!source) {
    source = make(converted::KeptCopy::in(scratch.emplace().path(), "model",
                                          converted::start_manifest(plain.files, plain.format_name),
                                          plain.program.weights),
                  0);
  }
  return load_from(std::move(source), model, device.backend());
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
  if (model.calibrated_from) return load_calibrated(model, device);
  std::vector<Weight> own = formats::lora::without_factors(model.program).weights;
  std::erase_if(own, belongs_to_hook);
  std::erase_if(own, std::mem_fn(&Weight::is_borrowed));
  const auto copy = converted::KeptCopy::of(model.files, model.format_name, own);
  if (!copy || keep != Keep::always || !model.lora.empty() ||
      converted::is_converted(model.config)) {
    return load_from(open_weights(model), model, device.backend(), lender);
  }

  bool is_damaged = false;
  if (auto weights = load_copy(*copy, model, device, is_damaged, lender)) return weights;
  Source source = open_weights(model);
  if (is_damaged) copy->discard();
  try {
    const Source made = copy->make([&](const auto& folder, converted::Manifest& manifest) {
      converted::write_weights(folder, manifest, own, *source, device.pool(),
                               converted::KeptCopy::kSpareBytes);
    });
    log::info("The converted weights are kept in {}.", copy->folder().string());
    source = std::make_shared<HookedSource>(made, open_hook(model));
  } catch (const Error& error) {
    warn_of_no_copy(error);
  }
  release_free_memory();
  return load_from(std::move(source), model, device.backend(), lender);
}

}  // namespace plait::engine
