// The quantization_config that llm-compressor writes.
#pragma once
#include <optional>
#include <vector>

#include "formats/packed/scheme.h"

namespace plait::formats::packed {

// Returns those of `config_groups` that quantize weights. Refuses sparse formats.
std::vector<Config> groups_with_weights(const Config& settings);

// Returns nothing unless the method is compressed-tensors and its weights are integers.
std::optional<Scheme> integer_scheme(const Config& settings);

}  // namespace plait::formats::packed
