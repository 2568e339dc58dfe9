#include "api/routes.h"

#include <algorithm>

#include "api/anthropic/reply.h"
#include "api/anthropic/routes.h"
#include "api/cohere/rerank.h"
#include "api/llama_cpp/infill.h"
#include "api/ollama/reply.h"
#include "api/ollama/routes.h"
#include "api/openai/reply.h"
#include "api/openai/tasks.h"
#include "api/responses/routes.h"

namespace plait::api {
namespace {

constexpr TaskRoute kTaskRoutes[] = {
    {Route::chat_completions, "/v1/chat/completions", openai::prepare_chat_completion},
    {Route::completions, "/v1/completions", openai::prepare_completion},
    {Route::embeddings, "/v1/embeddings", openai::prepare_embeddings},
    {Route::responses, "/v1/responses", responses::prepare_response},
    {Route::messages, "/v1/messages", anthropic::prepare_message},
    {Route::ollama_chat, "/api/chat", ollama::prepare_chat},
    {Route::ollama_generate, "/api/generate", ollama::prepare_generate},
    {Route::ollama_embed, "/api/embed", ollama::prepare_embed},
    {Route::ollama_embeddings, "/api/embeddings", ollama::prepare_embeddings},
    {Route::infill, "/infill", llama_cpp::prepare_infill},
    {Route::rerank, "/v1/rerank", cohere::prepare_rerank},
    {Route::rerank, "/v2/rerank", cohere::prepare_rerank},
    {Route::rerank, "/rerank", cohere::prepare_rerank},
};

}  // namespace

std::span<const TaskRoute> task_routes() { return kTaskRoutes; }

std::optional<Route> route_at(std::string_view path) {
  const TaskRoute* found = std::ranges::find(kTaskRoutes, path, &TaskRoute::path);
  return found == std::end(kTaskRoutes) ? std::nullopt : std::optional(found->route);
}

std::unique_ptr<Task> prepare_task(Route route, std::string_view body,
                                   const RequestContext& context) {
  return prepare_task(*std::ranges::find(kTaskRoutes, route, &TaskRoute::route), body, context);
}

std::unique_ptr<Task> prepare_task(const TaskRoute& route, std::string_view body,
                                   const RequestContext& context) {
  auto task = route.prepare(body, context);
  task->set_origin(context.models.shared_from_this(), context.owner);
  return task;
}

Protocol protocol_of(std::string_view path, bool is_anthropic_client) {
  if (path.starts_with("/api/")) return Protocol::ollama;
  if (path.starts_with("/v1/messages")) return Protocol::anthropic;
  return is_anthropic_client && !route_at(path) ? Protocol::anthropic : Protocol::openai;
}

std::string error_json(Protocol protocol, const Failure& failure) {
  if (protocol == Protocol::anthropic) return anthropic::error_json(failure);
  return protocol == Protocol::ollama ? ollama::error_json(failure) : openai::error_json(failure);
}

}  // namespace plait::api
