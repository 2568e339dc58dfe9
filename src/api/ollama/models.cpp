// The routes that describe the server and its models.
#include <algorithm>
#include <cstdint>

#include "api/ollama/routes.h"
#include "api/queries.h"
#include "api/settings.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/json_writer.h"
#include "engine/core.h"

namespace plait::api::ollama {
namespace {

// Clients use this to learn which of Ollama's features they may ask for, so it is not plait's own.
constexpr std::string_view kApiVersion = "0.14.0";

void write_details(JsonWriter& json, const ServedModel& model) {
  const std::string& family = model.hparams().family;
  json.key("details").object([&] {
    json.member("parent_model", "");
    json.member("format", "plait");
    json.member("family", family);
    json.key("families").array([&] { json.value(family); });
    json.member("parameter_size", "");
    json.member("quantization_level", model.plan.quantization);
  });
}

std::string list_json(const ServedModels& models, const auto& write_more) {
  return json_object([&](JsonWriter& json) {
    json.key("models").array([&] {
      for (const ServedModel& model : models.all()) {
        json.object([&] {
          json.member("name", model.name);
          json.member("model", model.name);
          // Clients only tell models apart by it.
          json.member("digest", fmt::format("{0:016x}{0:016x}{0:016x}{0:016x}",
                                            xxh3(model.name + model.plan.quantization)));
          write_details(json, model);
          write_more(json, model);
        });
      }
    });
  });
}

bool fills_gaps(const ServedModel& model) {
  try {
    model.engine.infill_request({"a", "b"});
    return true;
  } catch (const RequestError&) {
    return false;
  }
}

void write_capabilities(JsonWriter& json, const ServedModel& model) {
  const engine::TextProcessor& processor = model.processor();
  json.key("capabilities").array([&] {
    json.value(model.generates() ? "completion" : "embedding");
    if (!model.generates()) return;
    if (processor.chat_template()) json.value("tools");
    if (processor.answer_syntax().thinks) json.value("thinking");
    if (fills_gaps(model)) json.value("insert");
  });
}

std::int64_t gpu_bytes(const MemoryPlan& plan) {
  std::int64_t bytes = 0;
  for (const MemoryPlan::Place& place : plan.places) {
    if (place.device != "cpu")
      bytes += place.weights_bytes + place.kv_cache_bytes + place.buffers_bytes;
  }
  return bytes;
}

}  // namespace

std::string answer_show(std::string_view text, const RequestContext& context) {
  Body body(text);
  const std::string name = body["name"].maybe<std::string>().value_or(read_model_name(body));
  const ServedModel& model = context.models.of_any_kind(name);
  const models::Hyperparameters& hparams = model.hparams();
  return json_object([&](JsonWriter& json) {
    json.member("modified_at", rfc3339(model.created));
    json.member("modelfile", "");
    json.member("parameters", fmt::format("num_ctx {}", model.max_tokens));
    // Continue looks in the template for whether it may send a suffix.
    json.member("template", model.generates() && fills_gaps(model) ? "{{ .Prompt }}{{ .Suffix }}"
                                                                   : "{{ .Prompt }}");
    write_details(json, model);
    json.key("model_info").object([&] {
      json.member("general.architecture", hparams.family);
      json.member("general.basename", model.name);
      json.member(hparams.family + ".context_length", model.max_tokens);
      json.member(hparams.family + ".embedding_length", hparams.hidden_size);
      json.member(hparams.family + ".block_count", hparams.layers);
    });
    write_capabilities(json, model);
  });
}

std::string tags_json(const ServedModels& models) {
  return list_json(models, [](JsonWriter& json, const ServedModel& model) {
    json.member("modified_at", rfc3339(model.created));
    json.member("size", model.plan.weights_bytes);
  });
}

std::string ps_json(const ServedModels& models) {
  return list_json(models, [](JsonWriter& json, const ServedModel& model) {
    const MemoryPlan::Model& plan = model.plan;
    const std::int64_t bytes = plan.weights_bytes + plan.kv_cache_bytes + plan.buffers_bytes;
    json.member("size", bytes);
    json.member("size_vram", std::min(bytes, gpu_bytes(model.engine.memory_plan())));
    json.member("context_length", model.max_tokens);
    json.member("expires_at", "2200-01-01T00:00:00Z");  // Ollama too says "never" by a far date.
  });
}

std::string version_json() {
  return json_object([](JsonWriter& json) { json.member("version", kApiVersion); });
}

}  // namespace plait::api::ollama
