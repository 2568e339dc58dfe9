#include "engine/load/image_limits.h"

#include <memory>
#include <utility>

#include "base/error.h"
#include "base/units.h"
#include "engine/load/vision.h"

namespace plait::engine {

void limit_images(const EngineConfig& config, ModelSpec& model) {
  if (!model.vision) return;
  VisionSpec limited = *model.vision;
  limited.processor = image::limit_tokens(limited.processor,
                                          config.max_image_tokens.value_or(kDefaultMaxImageTokens));
  const int tokens = image::bounds_of(limited.processor).tokens;
  if (tokens > config.max_image_tokens.value_or(tokens)) {
    fail<UsageError>("--max-image-tokens is {}, but for {} it must be at least {}.",
                     *config.max_image_tokens, model.files.name(), format_count(tokens));
  }
  model.vision = std::make_shared<const VisionSpec>(std::move(limited));
}

}  // namespace plait::engine
