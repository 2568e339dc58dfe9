// A model before its weights are loaded: its files, its config and its compiled program.
#pragma once
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "backend/backend.h"
#include "formats/config.h"
#include "formats/embedding_settings.h"
#include "formats/model_files.h"
#include "models/draft_heads/draft_head.h"
#include "plait/config.h"
#include "plait/memory_plan.h"

namespace plait::formats::lora {
class AdapterSet;
}

namespace plait::engine {

struct VisionSpec;

// Why a model is being read. A plan downloads no weights.
enum class Purpose { plan, run };

struct ImposedWindow {
  int tokens;  // The sink tokens count among them.
  int sink_tokens;
  int context;  // Sequences may grow this long, if that is more than the model was made for.
};

struct ModelSpec {
  struct Adapter {
    std::string path;
    bool has_text_files;  // It has a tokenizer or a chat template.
    bool changes_tower = false;
  };

  formats::ModelFiles files;
  formats::Config config;
  models::Hyperparameters hparams;
  std::optional<Quantization> quantization;           // It is unset if the weights run as stored.
  std::string format_name;                            // Such as "q8" or "Q4_K+Q6_K".
  program::Program program;                           // Compiled, with its weights' formats set.
  std::function<formats::Checkpoint()> open_tensors;  // Downloads the weights if need be.
  bool borrows_weights = false;  // A drafter that is the generator itself uses its weights.
  std::optional<models::DraftHeadKind> head_kind;       // Only a draft head has one.
  std::optional<formats::EmbeddingSettings> embedding;  // Only an embedding model has these.
  backend::Placement placement;                         // The memory plan sets it.
  std::int64_t reader_bytes = 0;          // Scratch memory for each thread that reads its tensors.
  ModelRole role = ModelRole::generator;  // ModelSet assigns it.
  std::string lora;                       // The adapter that is merged in, if any.
  // If the weights are calibrated, this is the model that is run for that. It has no draft head's
  // additions, so that a drafter cannot change them.
  std::shared_ptr<const ModelSpec> calibrated_from;
  // Those of --lora-modules. If there are any, the program ends with their factors.
  std::vector<Adapter> adapters;
  std::shared_ptr<const formats::lora::AdapterSet> adapter_set;
  std::optional<ImposedWindow> window;  // impose_window() has put it in the program.
  // A served model that takes images has this, from engine/load/vision.h. Any other has the reason
  // to refuse one, in whole sentences.
  std::shared_ptr<const VisionSpec> vision;
  std::string why_no_images = "This model takes only text.";
};

ModelSpec read_model_spec(std::string_view model, std::optional<Quantization> quantization);
// Records a model that generates text, and unties its lm_head if its weights have their own.
ModelSpec read_generating_model(const formats::ModelFiles& files, const formats::Config& config,
                                std::optional<Quantization> quantization);
// Unlike those two, this lets unknown settings pass. A draft head's cannot change an answer.
ModelSpec make_model_spec(const formats::ModelFiles& files, const formats::Config& config,
                          models::Model recorded, std::optional<Quantization> quantization);

void warn_of_rounding_again(const formats::ModelFiles& files, std::string_view stored,
                            Quantization asked);

}  // namespace plait::engine
