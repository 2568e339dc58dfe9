// Embeddings: hands their inputs to the engine, and its vectors to their clients.
#pragma once
#include <memory>
#include <string_view>

#include "openai/embeddings.h"
#include "server/dispatcher.h"

namespace plait::server {

// On the serving thread. Either all the inputs run, or this throws a RequestError.
void start_embeddings(openai::EmbeddingsRequest request, std::string_view model_name,
                      const std::shared_ptr<Call>& call, Dispatcher& dispatcher);

}  // namespace plait::server
