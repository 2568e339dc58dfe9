#include "engine/runtime/model_status.h"

#include <algorithm>

#include "base/log.h"
#include "engine/load/infill.h"
#include "engine/load/text_processor.h"
#include "formats/hub/inventory.h"
#include "models/embedding.h"
#include "models/families/registry.h"

namespace plait::engine {
namespace {

bool can_fill_gaps(const TextProcessor& processor, int max_tokens) {
  try {
    make_infill_request({"a", "b"}, processor, max_tokens);
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::string pooling_name(formats::Pooling pooling) {
  if (pooling == formats::Pooling::mean) return "mean";
  return pooling == formats::Pooling::first_token ? "cls" : "last";
}

// A GGUF file's header runs to megabytes, so it is not read for a listing.
std::optional<ModelFacts> facts_on_disk(const formats::hub::CachedModel& model,
                                        const formats::hub::Cache& cache) {
  if (!model.is_whole) return std::nullopt;
  ModelFacts facts{.weights_bytes = model.bytes};
  facts.takes_images = std::ranges::any_of(cache.files(model.commit), [](const std::string& file) {
    return file.find("mmproj") != file.npos || file.ends_with("processor_config.json");
  });
  if (!model.gguf_file.empty()) return facts;
  try {
    const formats::ModelFiles files(cache.path_of(model.commit, "").string());
    const formats::Config config = formats::read_model_config(files);
    facts.generates = !models::is_embedding_model(files, config);
    if (!facts.generates || models::supports(config, models::Task::generation)) return facts;
  } catch (const Error& error) {
    log::debug("{}", error.what());
  }
  return std::nullopt;
}

}  // namespace

ModelFacts facts_of(const ModelSpec& model, const MemoryPlan& plan,
                    const TextProcessor* processor) {
  const MemoryPlan::Model& own = *plan.find(model.role);
  const bool generates = model.role == ModelRole::generator;
  ModelFacts facts{
      .generates = generates,
      .family = model.hparams.family,
      .quantization = own.quantization,
      .max_tokens = generates ? plan.max_single_sequence_length : plan.max_embedding_input,
      .hidden_size = model.hparams.hidden_size,
      .layers = model.hparams.layers,
      .weights_bytes = own.weights_bytes,
      .bytes = own.weights_bytes + own.kv_cache_bytes + own.buffers_bytes,
      .pooling = model.embedding ? pooling_name(model.embedding->pooling) : "",
      .is_encoder = model.hparams.is_encoder,
      .reranks = model.embedding && model.embedding->reranks(),
      .takes_images = model.vision != nullptr};
  if (const MemoryPlan::Model* tower = generates ? plan.find(ModelRole::tower) : nullptr) {
    facts.weights_bytes += tower->weights_bytes;
    facts.bytes += tower->weights_bytes + tower->buffers_bytes;
  }
  for (const MemoryPlan::Place& place : plan.places) {
    if (place.device == "cpu") continue;
    facts.gpu_bytes += place.weights_bytes + place.kv_cache_bytes + place.buffers_bytes;
  }
  facts.gpu_bytes = std::min(facts.gpu_bytes, facts.bytes);
  if (generates && processor != nullptr) {
    facts.takes_tools = processor->chat_template().has_value();
    facts.thinks = processor->answer_syntax().thinks;
    facts.fills_gaps = can_fill_gaps(*processor, facts.max_tokens);
  }
  return facts;
}

std::vector<ModelStatus> with_adapters(const std::vector<ModelStatus>& models) {
  std::vector<ModelStatus> all;
  for (const ModelStatus& model : models) {
    all.push_back(model);
    for (const std::string& name : model.adapters) {
      all.push_back({.name = name,
                     .created = model.created,
                     .facts = model.facts,
                     .is_loaded = model.is_loaded,
                     .expires = model.expires,
                     .parent = model.name});
    }
  }
  return all;
}

void add_stats(EngineStats& sum, const EngineStats& more) {
  sum.requests_running += more.requests_running;
  sum.requests_waiting += more.requests_waiting;
  sum.kv_pages += more.kv_pages;
  sum.kv_pages_in_use += more.kv_pages_in_use;
  sum.preemptions += more.preemptions;
  sum.prompt_tokens += more.prompt_tokens;
  sum.cached_prompt_tokens += more.cached_prompt_tokens;
  sum.generated_tokens += more.generated_tokens;
  sum.draft_tokens += more.draft_tokens;
  sum.draft_tokens_accepted += more.draft_tokens_accepted;
  sum.prompt_images += more.prompt_images;
  sum.encoded_images += more.encoded_images;
  sum.encoding_seconds += more.encoding_seconds;
}

std::vector<ModelStatus> models_on_disk() {
  const auto settings = formats::hub::Settings::from_environment();
  std::vector<ModelStatus> found;
  for (const std::string& repository : formats::hub::Cache::repositories(settings)) {
    const formats::hub::Cache cache(repository, settings);
    for (const formats::hub::CachedModel& model : formats::hub::cached_models(cache)) {
      if (auto facts = facts_on_disk(model, cache)) {
        found.push_back({model.name.to_string(), model.modified, std::move(*facts)});
      }
    }
  }
  return found;
}

}  // namespace plait::engine
