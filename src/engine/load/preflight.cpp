#include "engine/load/preflight.h"

#include <algorithm>
#include <filesystem>

#include "engine/load/adapters.h"
#include "engine/load/drafting.h"
#include "engine/load/embedding_text.h"
#include "formats/converted/manifest.h"
#include "formats/gguf/generation.h"
#include "formats/tensor_checks.h"
#include "formats/text_files.h"

namespace plait::engine {
namespace {

bool lacks_tokenizer(const ModelSpec& model) {
  return model.files.is_folder() && !formats::has_tokenizer_files(model.files) &&
         !formats::gguf::find_metadata(model.files);
}

bool is_config_alone(const ModelSpec& model) {
  if (!lacks_tokenizer(model)) return false;
  return std::ranges::none_of(std::filesystem::directory_iterator(model.files.tokenizer_folder()),
                              [](const std::filesystem::directory_entry& file) {
                                const std::filesystem::path extension = file.path().extension();
                                return extension == ".safetensors" || extension == ".bin";
                              });
}

}  // namespace

void check_text_files(const EngineConfig& config, const ModelSet& models) {
  const ModelSpec& served = models.served();
  if (is_config_alone(served)) {
    if (!served.embedding) {
      formats::read_generation_config(served.files, served.config, config.generation_config);
    }
  } else {
    const TextProcessor processor(served, config);
    if (served.embedding) check_chat_template(served, processor);
    [[maybe_unused]] const NamedAdapters adapters(config, served, processor);
    const ModelSpec* drafter = models.find(ModelRole::drafter);
    if (drafter != nullptr && !lacks_tokenizer(*drafter)) check_drafter_matches(models, processor);
  }
  const ModelSpec* embedder = models.find(ModelRole::embedder);
  if (embedder != nullptr && embedder != &served && !is_config_alone(*embedder)) {
    check_chat_template(*embedder, TextProcessor(*embedder, {}));
  }
}

void check_tensor_names(const ModelSet& models) {
  const ModelSpec& model = models.served();
  if (model.files.is_gguf() || formats::converted::is_converted(model.config) ||
      !model.config.root().has("text_config")) {
    return;
  }
  formats::check_text_model_names(model.files, model.program);
}

}  // namespace plait::engine
