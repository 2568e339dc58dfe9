#include "models/vision/vision.h"

#include <algorithm>

#include "base/error.h"
#include "models/vision/towers/registry.h"

namespace plait::models {
namespace {

struct TowerFamily {
  std::string_view model_type;
  Vision (*record)(const Multimodal&);
  std::string_view vision_type = {};  // Unless it is empty, vision_config has this model_type.
};

// The first row that fits counts.
constexpr TowerFamily kTowerFamilies[] = {
    {"gemma3", gemma3_tower},
    {"gemma4", gemma4_tower},
    {"gemma4_unified", gemma4_unified_tower},
    {"idefics3", idefics3_tower},
    {"llava", pixtral_tower, "pixtral"},
    {"llava", llava_tower},
    {"mistral3", mistral3_tower},
    {"phi3_v", phi3_v_tower},
    {"qwen2_5_vl", qwen2_5_vl_tower},
    {"qwen2_vl", qwen2_vl_tower},
    {"qwen3_5", qwen3_5_tower},
    {"qwen3_5_moe", qwen3_5_tower},
    {"qwen3_vl", qwen3_vl_tower},
    {"qwen3_vl_moe", qwen3_vl_tower},
    {"smolvlm", idefics3_tower},
};

void read_channels(const Config& stated, std::string_view key, std::array<double, 3>& channels) {
  const std::vector<double> values = stated.numbers(key, {-1e6, 1e6});
  if (values.size() == channels.size()) {
    std::ranges::copy(values, channels.begin());
  } else if (!values.empty()) {
    stated.refuse(key, "must have a number each for red, green and blue");
  }
}

}  // namespace

std::optional<Vision> record_vision(const Multimodal& model) {
  const std::string type = model.config.text("model_type", "");
  const std::string vision_type = vision_config(model).text("model_type", "");
  for (const TowerFamily& family : kTowerFamilies) {
    if (family.model_type != type) continue;
    if (family.vision_type.empty() || family.vision_type == vision_type)
      return family.record(model);
  }
  return std::nullopt;
}

image::Processor stated_processor(const Multimodal& model, const image::Family& family) {
  image::Processor processor = image::default_processor(family);
  const Config stated = stated_settings(model);
  read_channels(stated, "image_mean", processor.normalization.mean);
  read_channels(stated, "image_std", processor.normalization.deviation);
  image::validate(processor);
  return processor;
}

// A processor's tiles all have one size, or else whole tokens, so one image stands for all.
void check_processor_suits(const Tower& tower, const image::Processor& processor) {
  const image::Layout layout = image::lay_out(processor, {640, 480});
  std::ptrdiff_t rows = 0;
  for (int tile = 0; tile < std::ssize(layout.tiles); ++tile) {
    rows += std::ssize(plan_tile(tower, layout, tile).targets);
  }
  if (rows == layout.tokens) return;
  fail(
      "The image processor gives {} tokens to an image for which the vision tower makes {}. Check "
      "that its files and config.json are from one model.",
      layout.tokens, rows);
}

}  // namespace plait::models
