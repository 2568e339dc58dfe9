// Gemma.
#include "base/json.h"
#include "formats/mlc/families/family.h"

namespace plait::formats::mlc {
namespace {

// MLC has already added the 1 that Gemma leaves out of its gains.
void undo_gemma(const Sizes& sizes, TensorEdits& tensors) {
  unstack_projections(sizes, tensors);
  tensors.change_values("*norm", [](float gain) { return gain - 1; });
}

void finish_gemma(const Config& /*file*/, Json& config) {
  config["hidden_activation"] = "gelu_pytorch_tanh";
}

void finish_gemma3(const Config& file, Json& config) {
  finish_gemma(file, config);
  const Json stated = config.value("sliding_window_size", Json());
  if (!stated.is_null() && config["sliding_window"].is_null()) config["sliding_window"] = stated;
}

constexpr Family kGemmaFamilies[] = {
    {.name = "gemma", .undo = undo_gemma, .finish = finish_gemma},
    {.name = "gemma2", .undo = undo_gemma, .finish = finish_gemma},
    {.name = "gemma3", .undo = undo_gemma, .finish = finish_gemma3, .has_windows = true},
    {.name = "gemma3_text", .undo = undo_gemma, .finish = finish_gemma3, .has_windows = true},
};

}  // namespace

std::span<const Family> gemma_families() { return kGemmaFamilies; }

}  // namespace plait::formats::mlc
