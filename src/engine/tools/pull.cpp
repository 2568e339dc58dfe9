#include "engine/tools/pull.h"

#include "base/error.h"
#include "engine/load/calibration.h"
#include "engine/load/preflight.h"
#include "engine/load/untying.h"
#include "engine/load/vision.h"
#include "engine/load/weights.h"
#include "engine/options.h"
#include "engine/plan/planner.h"
#include "formats/hub/settings.h"
#include "formats/hub/use_mark.h"

namespace plait::engine {
namespace {

// A start on this goes through every step but the last, and so takes no memory for the weights.
class DiscardingBackend final : public backend::Backend {
 public:
  std::string description() const override { return "none"; }
  backend::Footprint footprint(const program::Program& /*program*/,
                               const backend::Capacity& /*capacity*/) const override {
    return {};
  }
  std::shared_ptr<const backend::Weights> load(const program::Program& /*program*/,
                                               const program::WeightSource& /*source*/,
                                               const LoadOptions& /*options*/) override {
    return std::make_shared<backend::Weights>();
  }
  std::unique_ptr<backend::Executor> bind(const program::Program& /*program*/,
                                          std::shared_ptr<const backend::Weights> /*weights*/,
                                          const backend::Capacity& /*capacity*/) override {
    return nullptr;
  }
};

}  // namespace

void fetch_and_convert(const EngineConfig& config, const ModelSet& models) {
  for (const ModelSpec& model : models) {
    if (model.files.repository().empty()) continue;
    if (model.role != ModelRole::generator || !formats::hub::plait_cache()) {
      open_weights(model);
      if (model.vision) read_tower_weights(model);
      continue;
    }
    Device device(config, [](ThreadPool&) { return std::make_unique<DiscardingBackend>(); });
    load_and_keep_weights(model, device, Keep::always);
    if (model.vision) open_tower_weights(model, device);
  }
}

std::string pull_model(const EngineConfig& config) {
  check_config(config);
  const formats::ModelFiles files(config.model);
  if (files.repository().empty()) {
    fail<UsageError>("{} is on this machine already. `plait convert` makes it start at once.",
                     files.name());
  }
  const formats::hub::UseMark mark(files.repository());
  start_again_if_untied([&] {
    const EngineConfig fitting = with_fitting_quantization(config);
    const ModelSet models = read_models(fitting, Purpose::run);
    check_text_files(fitting, models);
    check_tensor_names(models);
    open_weights(models.served());  // This also checks, and repairs, what a kept copy was made of.
    if (const auto& plain = models.served().calibrated_from) {
      const calibration::Effort& effort = calibration::kQuickEffort;
      check_calibration_fits(*plain, effort, effort.tokens, threads_for(config),
                             host_budget(config));
    }
    fetch_and_convert(fitting, models);
  });
  return files.repository();
}

}  // namespace plait::engine
