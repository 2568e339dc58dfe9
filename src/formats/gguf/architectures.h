// What each GGUF architecture calls the settings and tensors that transformers has other names for.
#pragma once
#include <span>
#include <string_view>

#include "formats/config.h"

namespace plait::formats::gguf {

struct Setting {
  std::string_view gguf;  // After the architecture's name and a dot.
  std::string_view ours;
  bool required = true;
};

// Both lack the final ".weight" or ".bias". A # stands for the layer's number.
struct TensorName {
  std::string_view gguf;
  std::string_view ours;
};

struct Architecture {
  std::string_view name;  // Also its model_type.
  std::span<const Setting> settings;
  std::span<const TensorName> tensors;
  bool has_rope = true;
  bool interleaves_heads = false;  // Of queries and keys, for RoPE on adjacent pairs.
};

const Architecture& find_architecture(const Config& metadata);  // Or throws an Error.

}  // namespace plait::formats::gguf
