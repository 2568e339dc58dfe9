#include <fmt/ranges.h>

#include <set>

#include "formats/mlc/families/family.h"

namespace plait::formats::mlc {
namespace {

// clang-format off
constexpr std::span<const Family> (*kFamilyGroups[])() = {
    classic_families,
    deepseek_families,
    embedding_families,
    gemma_families,
    gpt_families,
    llama_families,
    qwen_families,
    rwkv_families,
    vision_families,
};
// clang-format on

}  // namespace

const Family& find_family(const Config& file) {
  const std::string name = file.text("model_type");
  std::set<std::string_view> known;
  for (const auto group : kFamilyGroups) {
    for (const Family& family : group()) {
      if (family.name == name) return family;
      known.insert(family.name);
    }
  }
  file.unsupported("model_type", fmt::format("{} in MLC's format", fmt::join(known, ", ")));
}

}  // namespace plait::formats::mlc
