// Models of 2023 and 2024, from Baichuan to StarCoder2.
#include "base/json.h"
#include "formats/mlc/families/family.h"

namespace plait::formats::mlc {
namespace {

constexpr Rename kPackedRenames[] = {
    {".wqkv_pack", ".qkv_proj"},
    {".mlp.e1_e3", ".mlp.moe_gate_up_proj"},
    {".mlp.e2", ".mlp.moe_down_proj"},
};

constexpr Rename kChatGlmRenames[] = {{"embedding.", "embedding.word_embeddings."}};

constexpr Rename kCohereRenames[] = {{".out_proj", ".o_proj"}};

constexpr Rename kGptjRenames[] = {{".c_attn", ".qkv_proj"}};

constexpr Rename kInternLm2Renames[] = {
    {".tok_embeddings", ".embed_tokens"},
    {".attention_norm", ".input_layernorm"},
    {".attention.wqkv", ".self_attn.qkv_proj"},
    {".attention.wo", ".self_attn.o_proj"},
    {".ffn_norm", ".post_attention_layernorm"},
    {".feed_forward.", ".mlp."},
    {".w2", ".down_proj"},
    {"output.", "lm_head."},
};

constexpr Rename kPhiRenames[] = {
    {"transformer.embd", "model.embed_tokens"},
    {"lm_head.ln", "model.final_layernorm"},
    {"lm_head.linear", "lm_head"},
    {"transformer.h.", "model.layers."},
    {".ln.", ".input_layernorm."},
    {".mixer.Wqkv", ".self_attn.qkv_proj"},
    {".mixer.out_proj", ".self_attn.dense"},
};

constexpr Rename kPhiMsftRenames[] = {{"transformer.embd.", "transformer.embd.wte."}};

// These are the last matrices of MLPs that have no gate.
std::int64_t inputs_of_plain_mlp(const Sizes& sizes, const std::string& module) {
  if (!module.ends_with(".fc2") && !module.ends_with(".fc_out") &&
      !module.ends_with("mlp.c_proj")) {
    return 0;
  }
  return sizes("intermediate_size", sizes("n_inner", 4 * sizes.hidden));
}

std::int64_t inputs_in_chatglm(const Sizes& sizes, const std::string& module) {
  return module.ends_with("4h_to_h") ? sizes("ffn_hidden_size") : 0;
}

std::int64_t inputs_in_first_qwen(const Sizes& sizes, const std::string& module) {
  return module.ends_with("mlp.c_proj") ? sizes("intermediate_size") / 2 : 0;
}

void undo_first_qwen(const Sizes& sizes, TensorEdits& tensors) {
  const std::string mlp = "transformer.h.#.mlp.";
  const std::int64_t size = sizes("intermediate_size") / 2;
  tensors.split(mlp + "gate_up_proj", {{mlp + "w1", size}, {mlp + "w2", size}});
}

// MLC has put its rows in the order of a Llama's.
void finish_internlm2(const Config& /*file*/, Json& config) {
  config["model_type"] = "llama";
  config["attention_bias"] = config.value("bias", Json(true));
}

constexpr Family kClassicFamilies[] = {
    {.name = "baichuan", .undo = unstack_mlps},
    {.name = "chatglm",
     .renames = kChatGlmRenames,
     .inputs_of = inputs_in_chatglm,
     .context_key = "seq_length"},
    {.name = "cohere", .undo = unstack_projections, .renames = kCohereRenames},
    {.name = "deepseek", .undo = unstack_projections, .renames = kPackedRenames},
    {.name = "gpt_bigcode",
     .inputs_of = inputs_of_plain_mlp,
     .context_key = "context_window_size"},  // Its n_positions must stay the size of its table.
    {.name = "gptj",
     .undo = unstack_projections,
     .renames = kGptjRenames,
     .inputs_of = inputs_of_plain_mlp},
    {.name = "internlm", .undo = unstack_projections, .renames = kPackedRenames},
    {.name = "internlm2",
     .undo = unstack_projections,
     .renames = kInternLm2Renames,
     .finish = finish_internlm2},
    {.name = "minicpm", .undo = unstack_projections, .renames = kPackedRenames},
    {.name = "nemotron", .undo = unstack_projections},
    {.name = "olmo", .undo = unstack_projections},
    {.name = "orion", .undo = unstack_projections},
    {.name = "phi",
     .undo = unstack_projections,
     .renames = kPhiRenames,
     .inputs_of = inputs_of_plain_mlp},
    {.name = "phi-msft", .renames = kPhiMsftRenames, .inputs_of = inputs_of_plain_mlp},
    {.name = "qwen", .undo = undo_first_qwen, .inputs_of = inputs_in_first_qwen},
    {.name = "stablelm", .undo = unstack_projections},
    {.name = "starcoder2",
     .undo = unstack_projections,
     .renames = kPackedRenames,
     .inputs_of = inputs_of_plain_mlp},
};

}  // namespace

std::span<const Family> classic_families() { return kClassicFamilies; }

}  // namespace plait::formats::mlc
