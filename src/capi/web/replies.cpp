#include "capi/web/replies.h"

#include <new>

#include "base/json_writer.h"

namespace plait::capi {
namespace {

const char* kind_of(const api::Failure& failure) {
  if (failure.status == 429) return "overloaded";
  if (failure.status == 503) return "engine";
  return failure.status < 500 ? "request" : "other";
}

std::string failure_json(const char* kind, const api::Failure& failure) {
  return json_object([&](JsonWriter& json) {
    json.member("kind", kind);
    json.member("message", failure.message);
    json.member("status", failure.status);
    json.key("field").text_or_null(failure.field);
    json.key("code").text_or_null(failure.code);
  });
}

void write_bytes(JsonWriter& json, const auto& terms) {
  json.member("weights_bytes", terms.weights_bytes);
  json.member("kv_cache_bytes", terms.kv_cache_bytes);
  json.member("buffers_bytes", terms.buffers_bytes);
  json.member("runtime_bytes", terms.runtime_bytes);
  json.member("total_bytes", terms.total_bytes);
  json.member("budget_bytes", terms.budget_bytes);
}

}  // namespace

std::string error_json(const std::exception_ptr& error) {
  const api::Failure failure = api::failure_of(error);
  try {
    std::rethrow_exception(error);
  } catch (const UsageError&) {
    return failure_json("usage", {400, failure.message});
  } catch (const engine::DoesNotFit&) {
    return failure_json("does_not_fit", failure);
  } catch (const std::bad_alloc&) {
    return failure_json("other", {500, "Out of memory. Close other tabs, or lower memory_limit."});
  } catch (const std::exception&) {
    return failure_json(kind_of(failure), failure);
  }
}

std::string plan_json(const MemoryPlan& plan, const engine::Device& device) {
  return json_object([&](JsonWriter& json) {
    json.member("device", plan.places.back().device);
    json.member("device_description", device.backend().description());
    json.member("quantization", plan.models.front().quantization);
    json.member("generates", plan.find(ModelRole::generator) != nullptr);
    json.member("max_model_len", plan.max_single_sequence_length);
    json.member("kv_cache_tokens", plan.kv_cache_tokens);
    json.member("max_num_sequence", plan.max_num_sequence);
    json.member("prefill_chunk_size", plan.prefill_chunk_size);
    write_bytes(json, plan);
    json.key("places").array([&] {
      for (const MemoryPlan::Place& place : plan.places) {
        json.object([&] {
          json.member("device", place.device);
          json.member("layers", place.layers);
          write_bytes(json, place);
        });
      }
    });
    json.member("table", describe(plan));
  });
}

std::string step_json(const std::map<api::Pump::AnswerId, api::Pump::News>& all_news, bool has_work,
                      bool engine_has_failed) {
  return json_object([&](JsonWriter& json) {
    json.member("has_work", has_work);
    json.key("news").array([&] {
      for (const auto& entry : all_news) {
        const api::Pump::News& news = entry.second;
        json.object([&] {
          json.member("id", entry.first);
          json.key("chunks").array([&] {
            for (const std::string& chunk : news.chunks) json.raw(chunk);
          });
          json.member("has_ended", news.has_ended);
          if (!news.failure) return;
          const char* kind = engine_has_failed ? "engine" : kind_of(*news.failure);
          json.key("error").raw(failure_json(kind, *news.failure));
        });
      }
    });
  });
}

std::string name_json(const formats::hub::ModelName& name) {
  return json_object([&](JsonWriter& json) {
    json.member("name", name.to_string());
    json.member("repository", name.repository);
    json.member("revision", name.revision);
  });
}

}  // namespace plait::capi
