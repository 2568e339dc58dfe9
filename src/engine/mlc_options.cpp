#include "engine/mlc_options.h"

#include <array>
#include <utility>

#include "base/log.h"

namespace plait::engine {
namespace {

constexpr std::array<std::pair<std::string_view, Quantization>, 10> kMlcQuantizations = {{
    {"q0f32", Quantization::f32},
    {"q0f16", Quantization::f16},
    {"q0bf16", Quantization::f16},
    {"q4f16_0", Quantization::q4},
    {"q4f16_1", Quantization::q4},
    {"q4f16_2", Quantization::q4},
    {"q4f16_ft", Quantization::q4},
    {"q4bf16_0", Quantization::q4},
    {"q4bf16_1", Quantization::q4},
    {"q4f32_1", Quantization::q4},
}};

void ignore_library(EngineConfig& /*config*/, std::string_view text) {
  log::warning("The library \"{}\" is not used: plait compiles a model as it loads.", text);
}

constexpr std::array kMlcOptions = {
    Option{"model_lib", "", "FILE", "Not used: plait needs no compiled library", ignore_library},
    Option{"embedding_model_lib", "", "FILE", "Not used either", ignore_library},
    Option{"opt", "", "TEXT", "plait has no compiler flags", nullptr},
    Option{"prefill_mode", "", "MODE", "prefill and decode always share steps", nullptr},
    Option{"enable_debug", "", "", "there are no debug routes", nullptr},
    Option{"enable_tracing", "", "", "see /metrics instead", nullptr},
    Option{"max_history_size", "", "N", "the memory plan counts recurrent states", nullptr},
    Option{"max_batch_size", "", "N", "see --max-num-sequence", nullptr},
    Option{"kv_cache_page_size", "", "N", "a page has 16 tokens", nullptr},
    Option{"prefix_cache_max_num_recycling_seqs", "", "N", "prefixes stay while there is room",
           nullptr},
    Option{"pipeline_parallel_stages", "", "N", "see --tensor-parallel-shards", nullptr},
};

}  // namespace

std::span<const Option> mlc_options() { return kMlcOptions; }

std::optional<Quantization> mlc_quantization(std::string_view name) {
  for (const auto& [mlc_name, quantization] : kMlcQuantizations) {
    if (mlc_name == name) return quantization;
  }
  return std::nullopt;
}

std::string_view without_mlc_library(std::string_view text) {
  const size_t comma = text.find(',');
  if (comma != std::string_view::npos && comma + 1 < text.size()) {
    log::warning("--additional-models takes one model and needs no library, so \"{}\" is not used.",
                 text.substr(comma + 1));
  }
  return text.substr(0, comma);
}

}  // namespace plait::engine
