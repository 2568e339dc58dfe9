// Ollama's API. See prepare_task() and api/queries.h for the contracts.
#pragma once
#include <memory>
#include <string>
#include <string_view>

#include "api/queries.h"

namespace plait::api::ollama {

std::unique_ptr<Task> prepare_chat(std::string_view body, const RequestContext& context);
std::unique_ptr<Task> prepare_generate(std::string_view body, const RequestContext& context);
std::unique_ptr<Task> prepare_embed(std::string_view body, const RequestContext& context);
// This is the older route, for one text.
std::unique_ptr<Task> prepare_embeddings(std::string_view body, const RequestContext& context);

std::string answer_show(std::string_view body, const RequestContext& context);
std::string tags_json(const ModelList& models);
std::string ps_json(const ModelList& models);  // It lists those that are loaded.
std::string version_json();

}  // namespace plait::api::ollama
