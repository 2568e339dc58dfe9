// How llama.cpp's converter stores an architecture, and so how to get back what transformers saves.
#pragma once
#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "formats/config.h"
#include "formats/gguf/settings.h"
#include "formats/tensor_edits.h"

namespace plait::formats::gguf {

// A # stands for any layer's number. The names are a module's, to which ".weight" or ".bias" is
// added, or else `gguf` is a tensor's whole name and so is `ours`. A `gguf` that ends in ".*" is a
// module's, with any other last part.
struct TensorName {
  std::string_view gguf;
  std::string_view ours;
};

// Gives our name for a tensor, if a table has it. A later table overrides an earlier one.
std::optional<std::string> look_up_name(std::span<const std::span<const TensorName>> tables,
                                        const LayerName& name);

struct Architecture {
  enum class Rope {
    none,  // The heads and RoPE's settings are not read, except by `finish`.
    whole,
    latent,       // Only the base and the scaling are read.
    partial,      // `rope.dimension_count` may be less than a head.
    interleaved,  // The halves of each query and key head alternate, for RoPE on adjacent pairs.
  };

  std::string_view name;
  std::string_view model_type;
  Rope rope = Rope::whole;
  std::span<const Setting> settings;
  std::array<std::span<const TensorName>, 5> tensors;  // A later table overrides an earlier one.
  // Adds what else the family needs, once the settings above and RoPE's are in `config`.
  void (*finish)(Settings& file, Json& config) = nullptr;
  // Undoes what else the converter did to tensors. They still have their names in the file.
  void (*undo)(Settings& file, TensorEdits& tensors) = nullptr;
};

// Throws an Error for an unknown one.
const Architecture& find_architecture(const Config& metadata);

// Each of these is a file of this folder, and a row in registry.cpp.
std::span<const Architecture> classic_architectures();
std::span<const Architecture> deepseek_architectures();
std::span<const Architecture> encoder_architectures();
std::span<const Architecture> gemma_architectures();
std::span<const Architecture> gemma4_architectures();
std::span<const Architecture> gpt_architectures();
std::span<const Architecture> lfm_architectures();
std::span<const Architecture> llama_architectures();
std::span<const Architecture> meta_architectures();
std::span<const Architecture> mamba_architectures();
std::span<const Architecture> qwen_architectures();
std::span<const Architecture> qwen3_5_architectures();
std::span<const Architecture> rwkv_architectures();

}  // namespace plait::formats::gguf
