#include "capi/web/session.h"

#include <algorithm>

#include "api/cohere/rerank.h"
#include "api/field.h"
#include "api/openai/tasks.h"
#include "base/error.h"
#include "base/json_writer.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/units.h"
#include "capi/options_json.h"
#include "capi/queries.h"
#include "capi/web/replies.h"
#include "engine/core.h"
#include "engine/device/sharing.h"
#include "engine/load/calibration.h"
#include "engine/load/preflight.h"
#include "engine/load/weights.h"
#include "engine/plan/request_memory.h"
#include "engine/runtime/model_options.h"
#include "formats/raw_tensor.h"

namespace plait::capi {
namespace {

// With this limit, no estimate of a request's memory can wrap in 32 bits.
constexpr std::int64_t kMaxBodyBytes = 32 * kMiB;

// The other protocols are left out of the download.
constexpr api::TaskRoute kWebRoutes[] = {
    {api::Route::chat_completions, "/v1/chat/completions", api::openai::prepare_chat_completion},
    {api::Route::completions, "/v1/completions", api::openai::prepare_completion},
    {api::Route::embeddings, "/v1/embeddings", api::openai::prepare_embeddings},
    {api::Route::rerank, "/v1/rerank", api::cohere::prepare_rerank}};

engine::ModelOptions read_web_options(std::string_view json) {
  const RuntimeConfig runtime = read_options(json).runtime;
  if (!engine::has_one_model(runtime)) {
    fail<UsageError>("In WebAssembly an engine has one model. Make an engine for each.");
  }
  engine::ModelOptions options = engine::named_models(runtime).front();
  const EngineConfig config = options.config();
  if (config.tensor_parallel_shards > 1 || !config.prefix_cache_dir.empty()) {
    fail<UsageError>(
        "WebAssembly has no {}. Leave that option out.",
        config.prefix_cache_dir.empty() ? "tensor_parallel_shards" : "prefix_cache_dir");
  }
  if (config.threads && *config.threads != std::ssize(allowed_cpus())) {
    fail<UsageError>("threads is {}, but the module was started with {}. Set it there.",
                     *config.threads, allowed_cpus().size());
  }
  return options;
}

void check_body_size(std::string_view body) {
  if (body.size() <= kMaxBodyBytes) return;
  reject("", "The request has {}, and the limit is {}. Send less in each request.",
         format_bytes(body.size()), format_bytes(kMaxBodyBytes));
}

engine::Plan plan_alone(const EngineConfig& config, engine::Purpose purpose,
                        engine::ModelSet& models, const engine::Device& device) {
  engine::Plan plan = engine::make_plan_that_fits(config, purpose, models, device,
                                                  engine::unclaimed_budget(config, device));
  engine::give_requests_the_rest(plan);
  return plan;
}

void open_weight_files(const engine::ModelSpec& model) {
  try {
    engine::open_weights(model);
  } catch (const formats::HeadersOnly::Refusal&) {
    return;  // Some formats go on to read tensors, once every file is open.
  }
}

}  // namespace

std::string Session::plan(std::string_view options) {
  const EngineConfig config = read_web_options(options).config();
  const formats::HeadersOnly headers_only;
  engine::ModelSet models = engine::read_models(config, engine::Purpose::plan);
  device_ = engine::shared_device(config);
  const engine::Plan plan = plan_alone(config, engine::Purpose::plan, models, *device_);
  engine::check_tensor_names(models);
  for (const engine::ModelSpec& model : models) open_weight_files(model);
  // This is last, because it is slow, and all is done again for each range that is missing.
  engine::check_text_files(config, models);
  return plan_json(plan.memory, *device_);
}

std::string Session::load(std::string_view options) {
  if (loaded_) fail<UsageError>("This engine has a model. Unload that first.");
  const engine::ModelOptions named = read_web_options(options);
  const EngineConfig config = named.config();
  device_ = engine::shared_device(config);
  const auto planning = [&](engine::ModelSet& models, engine::Device& device) {
    return plan_alone(config, engine::Purpose::run, models, device);
  };
  std::unique_ptr<engine::Core> core;
  try {
    core = std::make_unique<engine::Core>(config, device_, planning);
  } catch (const EngineFailure&) {
    engine::stop_sharing(*device_);  // The GPU is lost, and the next load must open it anew.
    throw;
  }
  if (const engine::ModelSpec& served = core->models().served();
      engine::needs_calibration(served)) {
    log::warning(
        "{} was rounded to {} without calibration, which is less accurate. Load what `plait "
        "convert` makes of it, or a GGUF file.",
        served.files.name(), served.format_name);
  }
  loaded_.emplace(engine::Core::engine_of(std::move(core)), named.name);
  return plan_json(loaded_->engine.memory_plan(), *device_);
}

Session::Loaded& Session::loaded() {
  if (!loaded_) fail<UsageError>("The engine has no model. Load one first.");
  return *loaded_;
}

api::Pump::AnswerId Session::request(std::string_view path, std::string_view body) {
  const api::TaskRoute* route = std::ranges::find(kWebRoutes, path, &api::TaskRoute::path);
  if (route == std::end(kWebRoutes)) {
    fail<UsageError>(
        "There is no route {}. There are /v1/chat/completions, /v1/completions, /v1/embeddings and "
        "/v1/rerank.",
        api::excerpt(path));
  }
  check_body_size(body);
  return loaded().pump.start(*route, body);
}

void Session::cancel(api::Pump::AnswerId id) {
  if (loaded_) loaded_->pump.cancel(id);
}

std::string Session::step() {
  if (!loaded_) return step_json({}, /*has_work=*/false);
  const auto news = loaded_->pump.step();
  return step_json(news, loaded_->pump.has_work(), !loaded_->engine.failure().empty());
}

std::string Session::query(std::string_view path, std::string_view body) {
  check_body_size(body);
  MemoryCharge working_memory(loaded().runtime.ledger(), MemoryUse::preparation);
  const WorkingMemory working(working_memory);
  return answer_query(loaded_->runtime, {}, path, body);
}

}  // namespace plait::capi
