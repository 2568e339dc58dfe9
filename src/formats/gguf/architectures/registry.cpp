#include <fmt/ranges.h>

#include <set>

#include "formats/gguf/architectures/architecture.h"
#include "formats/model_settings.h"

namespace plait::formats::gguf {
namespace {

// clang-format off
constexpr std::span<const Architecture> (*kGroups[])() = {
    classic_architectures,
    deepseek_architectures,
    encoder_architectures,
    gemma_architectures,
    gemma4_architectures,
    gpt_architectures,
    lfm_architectures,
    llama_architectures,
    meta_architectures,
    mamba_architectures,
    qwen_architectures,
    qwen3_5_architectures,
    rwkv_architectures,
};
// clang-format on

}  // namespace

const Architecture& find_architecture(const Config& metadata) {
  const std::string name = metadata.text("general.architecture");
  std::set<std::string_view> known;
  for (const auto group : kGroups) {
    for (const Architecture& architecture : group()) {
      if (architecture.name == name) return architecture;
      known.insert(architecture.name);
    }
  }
  if (name == "clip") {
    metadata.refuse("general.architecture",
                    "is \"clip\", so this is a vision tower alone. Name the model's own file");
  }
  refuse_missing_family(metadata, "general.architecture");
  metadata.unsupported("general.architecture", fmt::format("{}", fmt::join(known, ", ")));
}

}  // namespace plait::formats::gguf
