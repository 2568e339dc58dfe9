// LLaVA and Phi-3-V. Both have CLIP's encoder, which MLC never quantizes, and a projector that it
// does.
#include "base/json.h"
#include "formats/mlc/families/family.h"
#include "formats/vision/tower_files.h"

namespace plait::formats::mlc {
namespace {

constexpr Rename kLlavaRenames[] = {{"language_model.", ""}};

constexpr Rename kPhi3VRenames[] = {
    {"model.embd", "model.embed_tokens"},
    {"model.h.", "model.layers."},
    {".ln.", ".input_layernorm."},
    {".mixer.out_proj", ".self_attn.o_proj"},
    {".mixer.", ".self_attn."},
    {"img_projection.linear_1", "img_projection.0"},
    {"img_projection.linear_2", "img_projection.2"},
};

void finish_mlc_llava(const Config& file, Json& config) {
  const bool is_mistral = config.value("text_architecture", Json()) == "MistralForCausalLM";
  config.erase("text_architecture");
  config["model_type"] = is_mistral ? "mistral" : "llama";
  if (is_mistral) finish_mistral(file, config);
}

std::int64_t inputs_of_projector(const Sizes& sizes, const std::string& module) {
  const bool merges = module.ends_with("img_projection.0");
  if (!merges && !module.ends_with("multi_modal_projector.linear_1")) return 0;
  const std::optional<Config> vision = sizes.config.section("vision_config");
  return (merges ? 4 : 1) * (vision ? vision->integer("hidden_size", {1, 1 << 16}) : 1024);
}

// MLC reads no other setting of either tower, and the defaults are what it does.
void read_clip_config(const Json& model, Json& config) {
  const Json vision = model.value("vision_config", Json());
  config["vision_config"] = {{"model_type", "clip_vision_model"}};
  for (const char* key : {"hidden_size", "image_size", "intermediate_size", "layer_norm_eps",
                          "num_attention_heads", "num_hidden_layers", "patch_size"}) {
    if (vision.contains(key)) config["vision_config"][key] = vision[key];
  }
}

void read_phi3_v_config(const Json& model, Json& config) {
  read_clip_config(model, config);
  config[kStatedSection]["num_crops"] = 4;
}

constexpr Family kVisionFamilies[] = {
    {.name = "llava",
     .undo = unstack_projections,
     .renames = kLlavaRenames,
     .finish = finish_mlc_llava,
     .inputs_of = inputs_of_projector,
     .has_windows = true,
     .tower = read_clip_config},
    {.name = "phi3_v",
     .renames = kPhi3VRenames,
     .finish = finish_phi3,
     .inputs_of = inputs_of_projector,
     .tower = read_phi3_v_config},
};

}  // namespace

std::span<const Family> vision_families() { return kVisionFamilies; }

}  // namespace plait::formats::mlc
