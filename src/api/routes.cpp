#include "api/routes.h"

#include <algorithm>

#include "api/openai/tasks.h"

namespace plait::api {
namespace {

constexpr TaskRoute kTaskRoutes[] = {
    {Route::chat_completions, "/v1/chat/completions", openai::prepare_chat_completion},
    {Route::completions, "/v1/completions", openai::prepare_completion},
    {Route::embeddings, "/v1/embeddings", openai::prepare_embeddings},
};

}  // namespace

std::span<const TaskRoute> task_routes() { return kTaskRoutes; }

std::optional<Route> route_at(std::string_view path) {
  const TaskRoute* found = std::ranges::find(kTaskRoutes, path, &TaskRoute::path);
  return found == std::end(kTaskRoutes) ? std::nullopt : std::optional(found->route);
}

std::unique_ptr<Task> prepare_task(Route route, std::string_view body,
                                   const RequestContext& context) {
  return std::ranges::find(kTaskRoutes, route, &TaskRoute::route)->prepare(body, context);
}

}  // namespace plait::api
