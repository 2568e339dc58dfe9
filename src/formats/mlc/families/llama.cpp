// Llama, and families that differ from it in a few settings.
#include <algorithm>

#include "base/json.h"
#include "formats/mlc/families/family.h"

namespace plait::formats::mlc {
namespace {

constexpr Rename kMixtralRenames[] = {
    {".moe.e1_e3", ".mlp.moe_gate_up_proj"},
    {".moe.e2", ".mlp.moe_down_proj"},
    {".moe.gate", ".mlp.gate"},
};

constexpr Rename kPhi3Renames[] = {
    {"transformer.embd", "model.embed_tokens"},
    {"transformer.norm", "model.norm"},
    {"transformer.h.", "model.layers."},
    {".ln.", ".input_layernorm."},
    {".mixer.", ".self_attn."},
    {".out_proj", ".o_proj"},
};

// MLC gives Mistral a window or a context. With both, whoever converted it may have imposed the
// window, so the original model's answers are known only within it.
void finish_mistral(const Config& file, Json& config) {
  const int window = stated_window(file);
  config["sliding_window"] = window > 0 ? Json(window) : Json();
  const int context = file.integer("context_window_size", {-1, 1 << 24}, -1);
  if (window > 0 && context > 0) config["max_position_embeddings"] = std::min(window, context);
}

// It keeps the trained length, which its RoPE depends on.
void finish_phi3(const Config& file, Json& config) {
  const Json trained = file.to_json()["model_config"].value("max_position_embeddings", Json());
  if (trained.is_number() && trained > 0) config["max_position_embeddings"] = trained;
}

constexpr Family kLlamaFamilies[] = {
    {.name = "llama", .undo = unstack_projections},
    {.name = "mistral", .undo = unstack_projections, .finish = finish_mistral, .has_windows = true},
    {.name = "mixtral",
     .undo = unstack_projections,
     .renames = kMixtralRenames,
     .finish = finish_mistral,
     .has_windows = true},
    {.name = "olmo2", .undo = unstack_projections},
    // Its projections come stacked from transformers too.
    {.name = "phi3", .renames = kPhi3Renames, .finish = finish_phi3},
};

}  // namespace

std::span<const Family> llama_families() { return kLlamaFamilies; }

}  // namespace plait::formats::mlc
