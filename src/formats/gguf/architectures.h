// What each GGUF architecture calls the settings and tensors that transformers has other names for.
#pragma once
#include <span>
#include <string_view>

#include "formats/config.h"
#include "formats/gguf/settings.h"

namespace plait::formats::gguf {

// Both names omit the final ".weight" or ".bias". A # stands for the layer's number.
struct TensorName {
  std::string_view gguf;
  std::string_view ours;
};

struct Architecture {
  enum class Rope {
    none,
    whole,
    partial,      // `rope.dimension_count` may be less than a head.
    interleaved,  // The halves of each query and key head alternate, for RoPE on adjacent pairs.
  };

  std::string_view name;
  std::string_view model_type;
  Rope rope = Rope::whole;
  std::span<const Setting> settings;
  std::span<const TensorName> tensors;
  std::span<const TensorName> other_tensors;  // These override `tensors`.
  // Adds what else the family needs, once the settings above and RoPE's are in `config`.
  void (*finish)(Settings& file, Json& config) = nullptr;
};

const Architecture& find_architecture(
    const Config& metadata);  // Throws an Error for an unknown one.

}  // namespace plait::formats::gguf
