#include "models/families/registry.h"

#include <algorithm>

namespace plait::models {
namespace {

struct Family {
  std::string_view model_type;
  Architecture (*read)(const Config&);
  Task task = Task::generation;
};

constexpr Family kFamilies[] = {
    {"baichuan", baichuan},
    {"chatglm", chatglm},
    {"cohere", cohere},
    {"deepseek", deepseek},
    {"deepseek_v2", deepseek_v2},
    {"deepseek_v3", deepseek_v3},
    {"deepseek_v32", deepseek_v32},
    {"gemma", gemma},
    {"gemma2", gemma2},
    {"gemma3", gemma3},
    {"gemma3_text", gemma3},
    {"gemma4", gemma4},
    {"gemma4_text", gemma4},
    {"gemma4_unified", gemma4_unified},
    {"gemma4_unified_text", gemma4_unified},
    {"glm", glm},
    {"glm4_moe", glm4_moe},
    {"glm4_moe_lite", glm4_moe_lite},
    {"glm_moe_dsa", glm_moe_dsa},
    {"gpt2", gpt2},
    {"gpt_bigcode", gpt_bigcode},
    {"gpt_neox", gpt_neox},
    {"gpt_oss", gpt_oss},
    {"gptj", gptj},
    {"granite", granite},
    {"granitemoe", granite_moe},
    {"granitemoehybrid", granite_hybrid},
    {"granitemoeshared", granite_moe},
    {"internlm", internlm},
    {"internlm2", internlm2},
    {"kimi_k2", deepseek_v3},
    {"kimi_linear", kimi_linear},
    {"lfm2", lfm2},
    {"lfm2_moe", lfm2_moe},
    {"lfm3", lfm3},
    {"llama", llama},
    {"llama4", llama4},
    {"llama4_text", llama4},
    {"minicpm", minicpm},
    {"minimax_m2", minimax_m2},
    {"minimax_m3_vl", minimax_m3},
    {"minimax_m3_vl_text", minimax_m3},
    {"ministral", mistral},  // transformers calls a Mistral this if it has layer_types.
    {"ministral3", ministral3},
    {"mistral", mistral},
    {"mistral4", mistral4},
    {"mixtral", mixtral},
    {"muse_glimmer", muse_glimmer},
    {"muse_glimmer_text", muse_glimmer},
    {"nemotron", nemotron},
    {"nemotron_h", nemotron_h},
    {"olmo", olmo},
    {"olmo2", olmo2},
    {"olmoe", olmoe},
    {"orion", orion},
    {"phi", phi},
    {"phi-msft", phi_msft},
    {"phi3", phi3},
    {"phi3_v", phi3},
    {"qwen", qwen},
    {"qwen2", qwen2},
    {"qwen2_5_vl", qwen2_vl},
    {"qwen2_5_vl_text", qwen2_vl},
    {"qwen2_moe", qwen2_moe},
    {"qwen2_vl", qwen2_vl},
    {"qwen2_vl_text", qwen2_vl},
    {"qwen3", qwen3},
    {"qwen3_5", qwen3_5},
    {"qwen3_5_moe", qwen3_5_moe},
    {"qwen3_5_moe_text", qwen3_5_moe},
    {"qwen3_5_text", qwen3_5},
    {"qwen3_moe", qwen3_moe},
    {"qwen3_next", qwen3_next},
    {"qwen3_vl", qwen3_vl},
    {"qwen3_vl_moe", qwen3_vl_moe},
    {"qwen3_vl_moe_text", qwen3_vl_moe},
    {"qwen3_vl_text", qwen3_vl},
    {"qwen4", qwen4},
    {"qwen4_exp", qwen4_moe},
    {"qwen4_exp_text", qwen4_moe},
    {"qwen4_moe", qwen4_moe},
    {"qwen4_moe_text", qwen4_moe},
    {"qwen4_text", qwen4},
    {"rwkv5", rwkv5},
    {"rwkv6", rwkv6},
    {"smollm3", smollm3},
    {"stablelm", stablelm},
    {"starcoder2", starcoder2},

    {"bert", bert, Task::embedding},
    {"gemma3_text", embedding_gemma, Task::embedding},
    {"modernbert", modernbert, Task::embedding},
    {"mpnet", mpnet, Task::embedding},
    {"nomic_bert", nomic_bert, Task::embedding},
    {"qwen3", qwen3_embedding, Task::embedding},
    {"roberta", roberta, Task::embedding},
    {"xlm-roberta", roberta, Task::embedding},
};

const Family* find_family(const std::string& model_type, Task task) {
  const Family* found = std::ranges::find_if(kFamilies, [&](const Family& family) {
    return family.model_type == model_type && family.task == task;
  });
  return found == std::end(kFamilies) ? nullptr : found;
}

std::string list_families(Task task) {
  std::string names;
  for (const Family& family : kFamilies) {
    if (family.task == task) names.append(names.empty() ? "" : ", ").append(family.model_type);
  }
  return names;
}

// Classifiers and reward models have the model_type of the models that they were made from.
void refuse_classifiers(const Config& config, Task task) {
  for (const std::string& name : config.texts("architectures")) {
    if (task == Task::embedding && name.ends_with("ForSequenceClassification")) continue;
    if (name.ends_with("Classification") || name.ends_with("QuestionAnswering") ||
        name.ends_with("RewardModel")) {
      config.unsupported("architectures", "models that generate, embed or rerank text");
    }
  }
}

}  // namespace

bool supports(const Config& config, Task task) {
  return find_family(config.text("model_type", ""), task) != nullptr;
}

Architecture read_architecture(const Config& config, Task task) {
  const std::string model_type = config.text("model_type");
  const Family* family = find_family(model_type, task);
  if (!family) {
    config.unsupported("model_type", list_families(Task::generation) + " and, for embeddings, " +
                                         list_families(Task::embedding));
  }
  Architecture model = family->read(config);
  model.hparams.family = model_type;
  refuse_classifiers(config, task);
  // transformers lets this key change the attention mask of every family.
  const bool is_causal = !model.hparams.is_encoder;
  if (config.flag("is_causal", is_causal) != is_causal) {
    config.unsupported("is_causal", is_causal ? "true" : "false");
  }
  return model;
}

}  // namespace plait::models
