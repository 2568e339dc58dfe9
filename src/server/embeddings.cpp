#include "server/embeddings.h"

#include <fmt/core.h>

namespace plait::server {

void start_embeddings(openai::EmbeddingsRequest request, std::string_view model_name,
                      const std::shared_ptr<Call>& call, Dispatcher& dispatcher) {
  const size_t count = request.inputs.size();
  const auto add_input = [&](engine::Runner& runner, size_t index, RequestId id) {
    try {
      runner.add_embedding_request({id, std::move(request.inputs[index]), request.dimensions});
    } catch (const RequestError& error) {
      throw openai::naming_input(error, index, count);
    }
  };
  const auto reply = std::make_shared<openai::EmbeddingsReply>(request, model_name);
  const auto deliver = [reply, call, count](size_t /*index*/, const RequestOutput& output) {
    if (!output.error.empty()) {
      call->reply(error_response(500, output.error), output.error);
      return true;
    }
    reply->add(output);
    if (!reply->finished()) return false;
    call->reply(
        {.body = reply->take_json()},
        fmt::format("{} input{}, {} tokens", count, count == 1 ? "" : "s", reply->prompt_tokens()));
    return true;
  };
  dispatcher.follow(dispatcher.add(count, add_input), call, deliver);
}

}  // namespace plait::server
