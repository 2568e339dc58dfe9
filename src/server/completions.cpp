#include "server/completions.h"

#include "base/log.h"

namespace plait::server {
namespace {

void finish(const openai::Reply& reply, std::string last_text, Call& call) {
  const Usage& usage = reply.usage();
  const int status = reply.error().empty() ? 200 : 500;
  const std::string note =
      status == 200 ? fmt::format("{}, {} prompt tokens ({} cached), {} generated", reply.id(),
                                  usage.prompt_tokens, usage.cached_tokens, usage.completion_tokens)
                    : reply.error();
  if (reply.is_streamed()) {
    call.exchange().end_stream(last_text);
    call.log(std::to_string(status), note);
  } else {
    call.reply({.status = status, .body = std::move(last_text)}, note);
  }
}

}  // namespace

Completions::Completions(const Engine& engine, std::string model_name, Dispatcher& dispatcher)
    : model_name_(std::move(model_name)),
      vocabulary_(openai::Vocabulary::of(engine)),
      dispatcher_(dispatcher) {}

void Completions::start(openai::CompletionRequest request, const std::shared_ptr<Call>& call) {
  const auto add_prompt = [&](engine::Runner& runner, size_t index, RequestId id) {
    std::vector<TokenId>& tokens = request.prompts[index].tokens;
    try {
      runner.add_request({.id = id,
                          .prompt = request.echo ? tokens : std::move(tokens),
                          .config = request.config,
                          .starts_new_text = request.endpoint == openai::Endpoint::chat});
    } catch (const RequestError& error) {
      throw openai::in_clients_terms(error, request, index);
    }
  };
  const Dispatcher::Ids ids = dispatcher_.add(request.prompts.size(), add_prompt);
  const auto reply = std::make_shared<openai::Reply>(std::move(request), model_name_, vocabulary_);
  dispatcher_.follow(ids, call, [this, reply, call](size_t prompt, const RequestOutput& output) {
    return deliver(prompt, output, *reply, *call);
  });
  if (reply->is_streamed()) call->exchange().begin_stream();
}

bool Completions::deliver(size_t prompt, const RequestOutput& output, openai::Reply& reply,
                          Call& call) {
  text_.clear();
  reply.set_reader_is_behind(call.exchange().is_behind());
  reply.add(prompt, output, text_);
  if (reply.finished()) {
    finish(reply, std::exchange(text_, {}), call);
  } else if (!text_.empty()) {
    call.exchange().write(text_);
  }
  return reply.finished();
}

}  // namespace plait::server
