// What a config says about weights that are already quantized.
#pragma once
#include <functional>
#include <optional>
#include <string>

#include "formats/config.h"
#include "formats/packed/packing.h"
#include "formats/scaled_tensor.h"
#include "formats/unread_keys.h"
#include "program/quantize.h"

namespace plait::formats::packed {

// Only a config that was made from MLC's has this key.
inline constexpr std::string_view kMlcQuantization = "mlc_quantization";

struct Scheme {
  std::string name;                // Such as "q4f16_1" or "AWQ".
  program::Quantization floats;    // The format of the matrices that are not packed.
  std::optional<Packing> packing;  // It is unset if no matrix is packed.
  std::function<bool(const program::Weight&)> packs;
  // If set, it gives the format of a matrix that is quantized in another way than `packing` says.
  std::function<std::optional<program::WeightFormat>(const program::Weight&)> other_format;
  std::vector<ScaleBlock> blocks;  // What a scale of FP8 weights may cover.

  // Otherwise every matrix is read as floats, and goes into the format of `floats`.
  bool keeps_quants() const { return packing || other_format; }
};

// The first returns nothing for a model of plain floats. Both throw an Error for a scheme that is
// not supported.
std::optional<Scheme> find_scheme(const Config& config);
Scheme mlc_scheme(const Config& config, std::string_view key);

// Reads `group_size`, as Packing::group has it.
int read_group(const Config& settings);

// Throws an Error for any key of a quantization_config that is neither read nor `harmless`.
void refuse_unread_settings(const Config& settings, std::span<const HarmlessKey> harmless);

}  // namespace plait::formats::packed
