// A model as far as its config.json tells.
#pragma once
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "backend/backend.h"
#include "formats/config.h"
#include "formats/embedding_settings.h"
#include "formats/model_files.h"
#include "models/head.h"
#include "plait/config.h"

namespace plait::engine {

struct ModelSpec {
  formats::ModelFiles files;
  formats::Config config;
  models::Hyperparameters hparams;
  std::optional<Quantization> quantization;  // Nothing if the weights run as they are stored.
  std::string format_name;                   // Such as "q8" or "Q4_K+Q6_K".
  program::Program program;                  // Compiled, with its weights' formats set.
  std::function<formats::Checkpoint()> open_tensors;  // Those of the program. Downloads them.
  bool borrows_weights = false;  // It is the served model again, as its own draft.
  std::optional<models::HeadKind> head_kind;
  std::optional<formats::EmbeddingSettings> embedding;  // Set if it embeds, and cannot generate.
  std::int64_t reader_bytes = 0;  // What its tensors keep for each thread that reads them.
  bool is_baseline = false;       // Another is measured against it, so --kv-cache-dtype spares it.
};

ModelSpec read_model_spec(std::string_view model, std::optional<Quantization> quantization);
ModelSpec make_model_spec(const formats::ModelFiles& files, const formats::Config& config,
                          models::Model recorded, std::optional<Quantization> quantization);

// An embedding model comes last in a list. These are the others.
std::span<const ModelSpec> generating(std::span<const ModelSpec> models);

// Settles what depends on --context-window-size. What the cache happens to hold plays no part, or
// the tokens would depend on the free memory.
std::vector<ModelSpec> for_context(std::vector<ModelSpec> models, std::optional<int> tokens);

void warn_of_rounding_again(const formats::ModelFiles& files, std::string_view stored,
                            Quantization asked);

}  // namespace plait::engine
