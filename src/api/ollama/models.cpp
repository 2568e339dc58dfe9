// The routes that describe the server and its models.
#include "api/ollama/routes.h"
#include "api/settings.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/json_writer.h"

namespace plait::api::ollama {
namespace {

// Clients use this to learn which of Ollama's features they may ask for, so it is not plait's own.
constexpr std::string_view kApiVersion = "0.14.0";

void write_details(JsonWriter& json, const engine::ModelStatus& model) {
  const engine::ModelFacts& facts = model.facts;
  json.key("details").object([&] {
    json.member("parent_model", model.parent);
    json.member("format", "plait");
    json.member("family", facts.family);
    json.key("families").array([&] {
      if (!facts.family.empty()) json.value(facts.family);
    });
    json.member("parameter_size", "");
    json.member("quantization_level", facts.quantization);
  });
}

std::string list_json(const ModelList& models, const auto& write_more) {
  return json_object([&](JsonWriter& json) {
    json.key("models").array([&] {
      for (const engine::ModelStatus& model : models) {
        json.object([&] {
          json.member("name", model.name);
          json.member("model", model.name);
          // Clients only tell models apart by it.
          json.member("digest", fmt::format("{0:016x}{0:016x}{0:016x}{0:016x}", xxh3(model.name)));
          write_details(json, model);
          write_more(json, model);
        });
      }
    });
  });
}

void write_capabilities(JsonWriter& json, const engine::ModelFacts& facts) {
  json.key("capabilities").array([&] {
    json.value(facts.generates ? "completion" : "embedding");
    if (!facts.generates) return;
    if (facts.takes_tools) json.value("tools");
    if (facts.takes_images) json.value("vision");
    if (facts.thinks) json.value("thinking");
    if (facts.fills_gaps) json.value("insert");
  });
}

}  // namespace

std::string answer_show(std::string_view text, const RequestContext& context) {
  Body body(text);
  const std::string name = body["name"].maybe<std::string>().value_or(read_model_name(body));
  const engine::ModelStatus model = context.models.describe(name);
  const engine::ModelFacts& facts = model.facts;
  return json_object([&](JsonWriter& json) {
    json.member("modified_at", rfc3339(model.created));
    json.member("modelfile", "");
    json.member("parameters", fmt::format("num_ctx {}", facts.max_tokens));
    // Continue looks in the template for whether it may send a suffix.
    json.member("template", facts.fills_gaps ? "{{ .Prompt }}{{ .Suffix }}" : "{{ .Prompt }}");
    write_details(json, model);
    json.key("model_info").object([&] {
      json.member("general.architecture", facts.family);
      json.member("general.basename", model.name);
      json.member(facts.family + ".context_length", facts.max_tokens);
      json.member(facts.family + ".embedding_length", facts.hidden_size);
      json.member(facts.family + ".block_count", facts.layers);
    });
    write_capabilities(json, facts);
  });
}

std::string tags_json(const ModelList& models) {
  return list_json(models, [](JsonWriter& json, const engine::ModelStatus& model) {
    json.member("modified_at", rfc3339(model.created));
    json.member("size", model.facts.weights_bytes);
  });
}

std::string ps_json(const ModelList& models) {
  ModelList loaded = models;
  std::erase_if(loaded, [](const engine::ModelStatus& model) { return !model.is_loaded; });
  return list_json(loaded, [](JsonWriter& json, const engine::ModelStatus& model) {
    json.member("size", model.facts.bytes);
    json.member("size_vram", model.facts.gpu_bytes);
    json.member("context_length", model.facts.max_tokens);
    // Ollama too says "never" by a far date.
    json.member("expires_at", model.expires ? rfc3339(*model.expires) : "2200-01-01T00:00:00Z");
  });
}

std::string version_json() {
  return json_object([](JsonWriter& json) { json.member("version", kApiVersion); });
}

}  // namespace plait::api::ollama
