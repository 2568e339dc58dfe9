// A model in GGUF files, as the config and the tensors that transformers would have saved.
#pragma once
#include <span>
#include <string>

#include "formats/checkpoint.h"
#include "formats/config.h"
#include "formats/gguf/header.h"

namespace plait::formats::gguf {

// One for each file of the model. The first has the metadata.
using Parts = std::span<const Header>;

// Tensors that become part of the config.
inline constexpr std::string_view kRopeDivisors = "rope_freqs.weight";
inline constexpr std::string_view kLongRopeFactors = "rope_factors_long.weight";
inline constexpr std::string_view kShortRopeFactors = "rope_factors_short.weight";

// Throws an Error for an architecture or a setting that is not supported.
Config make_config(Parts parts);

// Reads no weights. Throws an Error for a tensor or a type that is not supported.
Checkpoint make_checkpoint(Parts parts);

// The quantized types, commonest first, such as "Q4_K+Q6_K". Empty if there are none.
std::string describe_quantization(Parts parts);

}  // namespace plait::formats::gguf
