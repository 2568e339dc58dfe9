// The towers, each of which has a file here and a row in models/vision/vision.cpp.
#pragma once
#include "models/vision/blocks/patches.h"
#include "models/vision/blocks/settings.h"

namespace plait::models {

// A tower reads every key that its class in transformers uses, with that class's defaults.
Vision gemma3_tower(const Multimodal& model);
Vision gemma4_tower(const Multimodal& model);
Vision gemma4_unified_tower(const Multimodal& model);
Vision idefics3_tower(const Multimodal& model);
Vision llava_tower(const Multimodal& model);
Vision mistral3_tower(const Multimodal& model);
Vision phi3_v_tower(const Multimodal& model);
Vision pixtral_tower(const Multimodal& model);
Vision qwen2_5_vl_tower(const Multimodal& model);
Vision qwen2_vl_tower(const Multimodal& model);
Vision qwen3_5_tower(const Multimodal& model);
Vision qwen3_vl_tower(const Multimodal& model);

}  // namespace plait::models
