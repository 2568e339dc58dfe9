// Qwen.
#include "base/json.h"
#include "formats/gguf/architectures/common.h"

namespace plait::formats::gguf {
namespace {

constexpr Setting kExpertSizes[] = {
    {"expert_feed_forward_length", "moe_intermediate_size", false},
    {"expert_shared_feed_forward_length", "shared_expert_intermediate_size", false},
};

constexpr TensorName kRerankerLabels[] = {{"cls.output", "score"}};

// Files do not say whether the routing weights add up to one. From Qwen3 on, they do.
void finish_qwen_moe(Settings& file, Json& config) {
  add_experts(file, config);
  file.copy(kExpertSizes, config);
  config["norm_topk_prob"] = config["model_type"] != "qwen2_moe";
}

void finish_qwen3_vl(Settings& file, Json& config) {
  add_mrope_sections(file, config);
  config[kDeepStackLayers] = file.number("n_deepstack_layers", 0);
  if (config["model_type"] == "qwen3_vl_moe") finish_qwen_moe(file, config);
}

// clang-format off
constexpr Architecture kQwenArchitectures[] = {
    {"qwen2", "qwen2", Rope::whole, kLlamaSettings, {kLlamaTensors}},
    {"qwen2moe", "qwen2_moe", Rope::whole, kLlamaSettings, {kLlamaTensors, kMixtures},
     finish_qwen_moe},
    {"qwen2vl", "qwen2_vl", Rope::whole, kLlamaSettings, {kLlamaTensors}, add_mrope_sections},
    {"qwen3", "qwen3", Rope::whole, kLlamaSettings, {kLlamaTensors, kHeadNorms, kRerankerLabels},
     add_decoder_pooling},
    {"qwen3moe", "qwen3_moe", Rope::whole, kLlamaSettings, {kLlamaTensors, kHeadNorms, kMixtures},
     finish_qwen_moe},
    {"qwen3vl", "qwen3_vl", Rope::whole, kLlamaSettings, {kLlamaTensors, kHeadNorms},
     finish_qwen3_vl},
    {"qwen3vlmoe", "qwen3_vl_moe", Rope::whole, kLlamaSettings,
     {kLlamaTensors, kHeadNorms, kMixtures}, finish_qwen3_vl},
};
// clang-format on

}  // namespace

std::span<const Architecture> qwen_architectures() { return kQwenArchitectures; }

}  // namespace plait::formats::gguf
