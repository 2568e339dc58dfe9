// Gemma.
#include "base/json.h"
#include "formats/gguf/architectures/common.h"

namespace plait::formats::gguf {
namespace {

// Files do not say what the scores are divided by. It is the root of the head size except in the
// 27B models, which are known by their depth.
void add_gemma_score_scale(Settings& file, Json& config, int layers_of_27b) {
  config["query_pre_attn_scalar"] =
      file.count("block_count") == layers_of_27b
          ? Json(file.number("embedding_length") / file.count("attention.head_count"))
          : config["head_dim"];
}

void finish_gemma2(Settings& file, Json& config) {
  add_mixed_windows(file, config, file.number(kWindow, 4096), 2);
  add_gemma_score_scale(file, config, 46);
  config["attn_logit_softcapping"] = file.number("attn_logit_softcapping", 50);
  config["final_logit_softcapping"] = file.number("final_logit_softcapping", 30);
}

// clang-format off
constexpr Architecture kGemmaArchitectures[] = {
    {"gemma", "gemma", Rope::whole, kLlamaSettings, {kLlamaTensors}},
    {"gemma2", "gemma2", Rope::whole, kLlamaSettings, {kLlamaTensors, kNormsAfterBranches},
     finish_gemma2},
    {"gemma3", "gemma3", Rope::whole, kLlamaSettings,
     {kLlamaTensors, kHeadNorms, kNormsAfterBranches}, finish_gemma3},
};
// clang-format on

}  // namespace

void finish_gemma3(Settings& file, Json& config) {
  add_mixed_windows(file, config, file.number(kWindow, 0), 6);
  add_gemma_score_scale(file, config, 62);
  // Ollama's files have their own names for the two bases.
  config["rope_theta"] = file.number("rope.global.freq_base", config["rope_theta"].get<double>());
  config["rope_local_base_freq"] =
      file.number("rope.freq_base_swa", file.number("rope.local.freq_base", 10000));
  const double cap = file.number("final_logit_softcapping", 0);
  if (cap != 0) config["final_logit_softcapping"] = cap;
}

std::span<const Architecture> gemma_architectures() { return kGemmaArchitectures; }

}  // namespace plait::formats::gguf
