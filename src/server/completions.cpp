#include "server/completions.h"

#include "base/log.h"

namespace plait::server {

Completions::Completions(Engine& engine, std::string model_name, http::Server& server)
    : model_name_(std::move(model_name)),
      vocabulary_(openai::Vocabulary::of(engine)),
      runner_(engine, [this, &server](std::vector<RequestOutput> step_outputs) {
        server.post([this, outputs = std::move(step_outputs)] {
          for (const RequestOutput& output : outputs) deliver(output);
        });
      }) {}

void Completions::start(openai::CompletionRequest request, const std::shared_ptr<Call>& call) {
  const RequestId first_id = next_id_;
  try {
    for (openai::Prompt& prompt : request.prompts) {
      runner_.add_request({.id = next_id_++,
                           .prompt = request.echo ? prompt.tokens : std::move(prompt.tokens),
                           .config = request.config,
                           .starts_new_text = request.endpoint == openai::Endpoint::chat});
    }
  } catch (const RequestError& error) {
    for (RequestId id = first_id; id < next_id_; ++id) runner_.abort_request(id);
    return call->reject(openai::in_clients_terms(error, request, next_id_ - 1 - first_id));
  }

  const auto completion = std::make_shared<Completion>(Completion{
      call, openai::Reply(std::move(request), model_name_, vocabulary_), first_id, next_id_});
  for (RequestId id = first_id; id < next_id_; ++id) unfinished_.emplace(id, completion);
  call->exchange().on_disconnect([this, weak = std::weak_ptr(completion)] {
    if (const auto abandoned = weak.lock()) {
      abort(*abandoned);
      abandoned->call->log("closed by the client");
    }
  });
  if (completion->reply.is_streamed()) call->exchange().begin_stream();
}

void Completions::deliver(const RequestOutput& output) {
  const auto found = unfinished_.find(output.id);
  if (found == unfinished_.end()) return;  // Aborted while its step ran.
  const std::shared_ptr<Completion> completion = found->second;
  if (output.finished) {
    unfinished_.erase(found);
    if (output.error.empty()) metrics_.count_finished(output.usage);
  }
  text_.clear();
  completion->reply.set_reader_is_behind(completion->call->exchange().is_behind());
  completion->reply.add(output.id - completion->first_id, output, text_);
  if (completion->reply.finished()) {
    finish(*completion, std::exchange(text_, {}));
  } else if (!text_.empty()) {
    completion->call->exchange().write(text_);
  }
}

void Completions::finish(const Completion& completion, std::string last_text) {
  const openai::Reply& reply = completion.reply;
  const Usage& usage = reply.usage();
  const int status = reply.error().empty() ? 200 : 500;
  const std::string note =
      status == 200 ? fmt::format("{}, {} prompt tokens ({} cached), {} generated", reply.id(),
                                  usage.prompt_tokens, usage.cached_tokens, usage.completion_tokens)
                    : reply.error();
  abort(completion);  // After an error, its other prompts may still be running.
  if (reply.is_streamed()) {
    completion.call->exchange().end_stream(last_text);
    completion.call->log(std::to_string(status), note);
  } else {
    completion.call->reply({.status = status, .body = std::move(last_text)}, note);
  }
}

void Completions::abort(const Completion& completion) {
  for (RequestId id = completion.first_id; id < completion.end_id; ++id) {
    if (unfinished_.erase(id) == 0) continue;
    runner_.abort_request(id);
    metrics_.count_aborted();
  }
}

}  // namespace plait::server
