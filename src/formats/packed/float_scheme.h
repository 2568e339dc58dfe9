// What a config says about weights in FP8 or NVFP4.
#pragma once
#include <optional>

#include "formats/packed/scheme.h"

namespace plait::formats::packed {

bool is_float_method(std::string_view quant_method);

// Follows a quantization_config of such a method, of which compressed-tensors has integers too.
// Returns nothing if it leaves the weights alone.
std::optional<Scheme> float_scheme(const Config& settings);

// Follows `weight_block_size`.
std::vector<ScaleBlock> read_scale_blocks(const Config& settings);

// Older versions of ModelOpt leave config.json as it was, and write hf_quant_config.json. Returns
// `config`, with any settings from there as its quantization_config.
Config with_modelopt_settings(const Config& config, const ModelFiles& files);

}  // namespace plait::formats::packed
