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

constexpr Rename kLlama4Renames[] = {{".router.router.", ".router."}};

constexpr Rename kPhi3Renames[] = {
    {"transformer.embd", "model.embed_tokens"},
    {"transformer.norm", "model.norm"},
    {"transformer.h.", "model.layers."},
    {".ln.", ".input_layernorm."},
    {".mixer.", ".self_attn."},
    {".out_proj", ".o_proj"},
};

void finish_ministral3(const Config& file, Json& config) {
  finish_mistral(file, config);
  config.erase("modules_to_not_convert");  // The tensors' own types say it.
}

// Its position_embedding_base is a default that MLC does not use.
void finish_llama4(const Config& file, Json& config) {
  const Json text = file.to_json()["model_config"].value("text_config", Json::object());
  if (text.contains("rope_theta")) config["rope_theta"] = text["rope_theta"];
}

// Its routed experts get back the shapes that transformers stacks them in.
void undo_llama4(const Sizes& sizes, TensorEdits& tensors) {
  const std::string module = "model.layers.#.feed_forward.shared_expert.";
  const std::int64_t size = sizes("intermediate_size");
  tensors.reshape("*.experts.gate_up_proj", {-1, sizes.hidden, 2 * size});
  tensors.reshape("*.experts.down_proj", {-1, size, sizes.hidden});
  tensors.split(module + "gate_up_proj",
                {{module + "gate_proj", size}, {module + "up_proj", size}});
}

constexpr Family kLlamaFamilies[] = {
    {.name = "llama", .undo = unstack_projections},
    {.name = "llama4", .undo = undo_llama4, .renames = kLlama4Renames, .finish = finish_llama4},
    {.name = "ministral3",
     .undo = unstack_projections,
     .finish = finish_ministral3,
     .has_windows = true},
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

void finish_mistral(const Config& file, Json& config) {
  const int window = stated_window(file);
  config["sliding_window"] = window > 0 ? Json(window) : Json();
}

// It keeps the trained length, which its RoPE depends on.
void finish_phi3(const Config& file, Json& config) {
  const Json trained = file.to_json()["model_config"].value("max_position_embeddings", Json());
  if (trained.is_number() && trained > 0) config["max_position_embeddings"] = trained;
}

std::span<const Family> llama_families() { return kLlamaFamilies; }

}  // namespace plait::formats::mlc
