// How MLC stores a family, and so how to get back what transformers saves.
#pragma once
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "formats/config.h"
#include "formats/tensor_edits.h"

namespace plait::formats::mlc {

struct Rename {
  std::string_view theirs;
  std::string_view ours;
};

// A model's sizes, whatever its config calls them.
struct Sizes {
  explicit Sizes(const Config& model);
  std::int64_t operator()(std::string_view key, std::optional<std::int64_t> fallback = {}) const;
  int experts() const;

  const Config& config;
  std::int64_t hidden;
  std::int64_t heads;
  std::int64_t head_size;
};

struct Family {
  std::string_view name;  // MLC's model_type, which the config keeps unless `finish` changes it.
  // Takes apart what MLC stacked, and so on. The tensors have been renamed.
  void (*undo)(const Sizes& sizes, TensorEdits& tensors) = nullptr;
  std::span<const Rename> renames;  // They are made in order, anywhere in a name.
  // Adds what else the family needs. `file` is the whole of mlc-chat-config.json.
  void (*finish)(const Config& file, Json& config) = nullptr;
  // Gives a module's inputs, or 0 for what a Llama has. Quants are padded, so they do not show it.
  std::int64_t (*inputs_of)(const Sizes& sizes, const std::string& module) = nullptr;
  std::string_view context_key = "max_position_embeddings";
  bool has_windows = false;   // Otherwise, a sliding_window_size is imposed on the model.
  std::string_view repeated;  // Tensors with this in their names only repeat others.
  // Fills in TowerFiles::config, from the whole of `model_config`. Only a family that sees has it.
  void (*tower)(const Json& model, Json& config) = nullptr;
};

// `file` is mlc-chat-config.json. Throws an Error for an unknown family.
const Family& find_family(const Config& file);

// Each of these is a file of this folder, and a row in registry.cpp.
std::span<const Family> classic_families();
std::span<const Family> deepseek_families();
std::span<const Family> embedding_families();
std::span<const Family> gemma_families();
std::span<const Family> gpt_families();
std::span<const Family> llama_families();
std::span<const Family> qwen_families();
std::span<const Family> rwkv_families();
std::span<const Family> vision_families();

// Splits qkv_proj and gate_up_proj, and the experts in moe_gate_up_proj and moe_down_proj.
void unstack_projections(const Sizes& sizes, TensorEdits& tensors);
void unstack_mlps(const Sizes& sizes, TensorEdits& tensors);  // Leaves out qkv_proj.
std::int64_t usual_inputs_of(const Sizes& sizes, const std::string& module);

void finish_mistral(const Config& file, Json& config);
void finish_phi3(const Config& file, Json& config);

int stated_window(const Config& file);  // -1 is for none.

}  // namespace plait::formats::mlc
