// How llama.cpp's converter stores each kind of vision tower, which it names by its projector.
#pragma once
#include <array>
#include <span>
#include <string_view>

#include "formats/gguf/architectures/architecture.h"

namespace plait::formats::gguf {

// In the tables, `ours` is a name that name_in_tower() gives. Settings are those after "clip.".
struct Projector {
  std::string_view name;
  std::string_view model_type;       // That of the multimodal model in transformers.
  std::string_view text_model_type;  // The text model's must begin with it.
  std::array<std::span<const TensorName>, 3> tensors;  // A later table overrides an earlier one.
  // The matrix that makes a token's embedding, and which of its two sizes is that wide.
  std::string_view last_matrix;
  int output_axis = 0;
  // Adds what else the tower needs to `config`, whose vision_config has the sizes, and whose
  // kStatedSection has the normalization.
  void (*finish)(Settings& file, Json& config) = nullptr;
  // Undoes what else the converter did to tensors. They still have their names in the file.
  void (*undo)(Settings& file, TensorEdits& tensors) = nullptr;
  std::string_view placeholder = {};  // The file has no id for it, so the model's tokens tell.
  // Whether the text model can be the tower's, where its `text_model_type` does not settle that.
  bool (*suits)(const Json& config, const Config& text) = nullptr;
};

const Projector& find_projector(const Config& metadata);  // Throws an Error for an unknown one.

// Each of these is a file of this folder, and a row in mmproj.cpp.
std::span<const Projector> gemma4_projectors();
std::span<const Projector> pixtral_projectors();
std::span<const Projector> qwen_projectors();
std::span<const Projector> vit_projectors();

// A Projector::suits for towers whose text models are plain Llamas, but for the placeholder token.
bool knows_placeholder(const Json& config, const Config& text);

// The first converters named an MLP's first matrix ffn_down, and its second ffn_up.
void unswap_mlps(Settings& file, TensorEdits& tensors);

}  // namespace plait::formats::gguf
