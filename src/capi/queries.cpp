#include "capi/queries.h"

#include "api/field.h"
#include "api/media/fetches.h"
#include "api/queries.h"
#include "base/error.h"
#include "base/json_writer.h"

namespace plait::capi {
namespace {

std::string models_json(const api::ModelList& models) {
  std::string out;
  JsonWriter json(out);
  json.array([&] {
    for (const engine::ModelStatus& model : models) {
      json.object([&] {
        json.member("name", model.name);
        json.member("is_loaded", model.is_loaded);
        api::write_max_tokens(json.key("max_model_len"), model);
        json.key("pooling").text_or_null(model.facts.pooling);
        json.member("takes_images", model.facts.takes_images);
        json.member("is_encoder", model.facts.is_encoder);
      });
    }
  });
  return out;
}

std::string stats_json(const api::ModelList& models) {
  EngineStats stats;
  for (const engine::ModelStatus& model : models) engine::add_stats(stats, model.stats);
  return json_object([&](JsonWriter& json) {
    json.member("requests_running", stats.requests_running);
    json.member("requests_waiting", stats.requests_waiting);
    json.member("kv_pages", stats.kv_pages);
    json.member("kv_pages_in_use", stats.kv_pages_in_use);
    json.member("preemptions", stats.preemptions);
    json.member("prompt_tokens", stats.prompt_tokens);
    json.member("cached_prompt_tokens", stats.cached_prompt_tokens);
    json.member("generated_tokens", stats.generated_tokens);
    json.member("draft_tokens", stats.draft_tokens);
    json.member("draft_tokens_accepted", stats.draft_tokens_accepted);
    json.member("prompt_images", stats.prompt_images);
    json.member("encoded_images", stats.encoded_images);
  });
}

}  // namespace

std::string answer_query(engine::Runtime& runtime, const api::MediaRules& media,
                         std::string_view path, std::string_view body) {
  if (path == "/stats") return stats_json(runtime.statuses());
  if (path == "/models") return models_json(runtime.catalog());
  if (path == "/tokenize" || path == "/detokenize") {
    const auto answer = path == "/tokenize" ? api::answer_tokenize : api::answer_detokenize;
    api::ModelChoice models(runtime);
    api::Fetches fetches(media, runtime.ledger());
    const auto read = [&] { return answer(body, {.models = models, .fetches = &fetches}); };
    return models.once_ready([&] { return fetches.once_fetched(read); });
  }
  fail<UsageError>("There is no query {}. There are /tokenize, /detokenize, /stats and /models.",
                   api::excerpt(path));
}

}  // namespace plait::capi
