// The one registry of families, by the `model_type` of their configs.
#pragma once
#include "models/architecture.h"

namespace plait::models {

enum class Task { generation, embedding };

bool supports(const Config& config, Task task);

// Throws an Error for a family or a setting that is not supported.
Architecture read_architecture(const Config& config, Task task);

// A family reads every key that its class in transformers uses, and no other. The keys that are
// left go to formats::refuse_unknown_settings().
Architecture baichuan(const Config& stated);
Architecture bert(const Config& config);
Architecture chatglm(const Config& stated);
Architecture cohere(const Config& stated);
Architecture deepseek(const Config& config);
Architecture deepseek_v2(const Config& stated);
Architecture deepseek_v3(const Config& stated);
Architecture deepseek_v32(const Config& stated);
Architecture embedding_gemma(const Config& stated);
Architecture gemma(const Config& stated);
Architecture gemma2(const Config& stated);
Architecture gemma3(const Config& stated);
Architecture gemma4(const Config& stated);
Architecture gemma4_unified(const Config& stated);
Architecture glm(const Config& stated);
Architecture glm4_moe(const Config& stated);
Architecture glm4_moe_lite(const Config& stated);
Architecture glm_moe_dsa(const Config& stated);
Architecture gpt2(const Config& config);
Architecture gpt_bigcode(const Config& stated);
Architecture gpt_neox(const Config& stated);
Architecture gpt_oss(const Config& stated);
Architecture gptj(const Config& stated);
Architecture granite(const Config& config);
Architecture granite_hybrid(const Config& stated);
Architecture granite_moe(const Config& stated);
Architecture internlm(const Config& stated);
Architecture internlm2(const Config& config);
Architecture kimi_linear(const Config& stated);
Architecture lfm2(const Config& stated);
Architecture lfm2_moe(const Config& stated);
Architecture lfm3(const Config& stated);
Architecture llama(const Config& config);
Architecture llama4(const Config& stated);
Architecture minicpm(const Config& stated);
Architecture minimax_m2(const Config& stated);
Architecture minimax_m3(const Config& stated);
Architecture ministral3(const Config& stated);
Architecture mistral(const Config& stated);
Architecture mistral4(const Config& stated);
Architecture mixtral(const Config& stated);
Architecture modernbert(const Config& stated);
Architecture mpnet(const Config& config);
Architecture muse_glimmer(const Config& stated);
Architecture nemotron(const Config& stated);
Architecture nemotron_h(const Config& stated);
Architecture nomic_bert(const Config& stated);
Architecture olmo(const Config& config);
Architecture olmo2(const Config& stated);
Architecture olmoe(const Config& stated);
Architecture orion(const Config& stated);
Architecture phi(const Config& stated);
Architecture phi3(const Config& stated);
Architecture phi_msft(const Config& stated);
Architecture qwen(const Config& stated);
Architecture qwen2(const Config& stated);
Architecture qwen2_moe(const Config& stated);
Architecture qwen2_vl(const Config& stated);
Architecture qwen3(const Config& stated);
Architecture qwen3_5(const Config& stated);
Architecture qwen3_5_moe(const Config& stated);
Architecture qwen3_embedding(const Config& config);
Architecture qwen3_moe(const Config& stated);
Architecture qwen3_next(const Config& stated);
Architecture qwen3_vl(const Config& stated);
Architecture qwen3_vl_moe(const Config& stated);
Architecture qwen4(const Config& stated);
Architecture qwen4_moe(const Config& stated);
Architecture roberta(const Config& config);
Architecture rwkv5(const Config& config);
Architecture rwkv6(const Config& config);
Architecture smollm3(const Config& stated);
Architecture stablelm(const Config& stated);
Architecture starcoder2(const Config& stated);

}  // namespace plait::models
