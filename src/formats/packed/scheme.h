// What a config says about weights that MLC, AWQ or GPTQ has already quantized.
#pragma once
#include <functional>
#include <optional>
#include <string>

#include "formats/config.h"
#include "formats/packed/packing.h"
#include "program/quantize.h"

namespace plait::formats::packed {

// Only a config that was made from MLC's has this key.
inline constexpr std::string_view kMlcQuantization = "mlc_quantization";

struct Scheme {
  std::string name;                // Such as "q4f16_1" or "AWQ".
  program::Quantization floats;    // The format of the matrices that are not packed.
  std::optional<Packing> packing;  // It is unset if no matrix is packed.
  std::function<bool(const program::Weight&)> packs;
};

// The first returns nothing for a model of plain floats. Both throw an Error for a scheme that is
// not supported.
std::optional<Scheme> find_scheme(const Config& config);
Scheme mlc_scheme(const Config& config, std::string_view key);

}  // namespace plait::formats::packed
