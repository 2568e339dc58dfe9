// The requests that run a model, in every protocol.
#pragma once
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "api/task.h"

namespace plait::api {

enum class Route {
  chat_completions,
  completions,
  embeddings,
  responses,
  messages,
  ollama_chat,
  ollama_generate,
  ollama_embed,
  ollama_embeddings,
  infill,
  rerank,
};

struct TaskRoute {
  Route route;
  std::string_view path;  // Such as "/v1/completions".
  std::unique_ptr<Task> (*prepare)(std::string_view body, const RequestContext& context);
};

std::span<const TaskRoute> task_routes();
std::optional<Route> route_at(std::string_view path);

// Parses, tokenizes and compiles schemas, which can be slow. Any number of threads may do so at
// once. Throws RequestError, ModelNotReady, FetchesPending, or MemoryShortage if the thread has a
// WorkingMemory.
std::unique_ptr<Task> prepare_task(Route route, std::string_view body,
                                   const RequestContext& context);
// This one brings no other route's code into a program.
std::unique_ptr<Task> prepare_task(const TaskRoute& route, std::string_view body,
                                   const RequestContext& context);

enum class Protocol { openai, anthropic, ollama };

// It is decided by the path, but for those that OpenAI and Anthropic share, or that neither has.
Protocol protocol_of(std::string_view path, bool is_anthropic_client);
std::string error_json(Protocol protocol, const Failure& failure);

}  // namespace plait::api
