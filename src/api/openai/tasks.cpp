#include "api/openai/tasks.h"

#include <algorithm>

#include "api/openai/embeddings.h"
#include "api/openai/queued_memory.h"
#include "api/openai/reply.h"
#include "api/settings.h"
#include "base/error.h"

namespace plait::api::openai {
namespace {

class CompletionTask final : public Task {
 public:
  CompletionTask(Endpoint endpoint, std::string_view body, const RequestContext& context)
      : request_(parse_request(endpoint, body, context.fetches)),
        model_(context.models.generator(request_.model, request_.config)),
        vocabulary_(Vocabulary::of(model_.engine)) {
    warn_of_unknown_fields(std::exchange(request_.unknown_fields, {}));
    const bool has_tools = !request_.tools.empty();
    if (context.streaming == Streaming::never) request_.stream = false;
    tokenize_prompts(request_, model_.engine);
    prompts_ = request_.prompts.size();
    // A count out of range is for the engine to refuse.
    samples_ = std::clamp<std::int64_t>(request_.samples(), 1, kMaxSamples);
    // The answer's parser keeps the tools, which take no more than the body did.
    queued_bytes_ = (has_tools ? body.size() - request_.image_reader.body_bytes() : 0) +
                    queued_bytes_of(request_, model_.max_tokens);
    is_streamed_ = request_.stream;
  }

  size_t requests() const override { return prompts_; }
  std::int64_t samples() const override { return samples_; }
  size_t queued_bytes() const override { return queued_bytes_; }
  StreamFormat stream_format() const override {
    return is_streamed_ ? StreamFormat::sse_with_done : StreamFormat::none;
  }

  void submit(size_t index, RequestId id, Submitter& runner) override {
    std::vector<TokenId>& tokens = request_.prompts[index].tokens;
    try {
      runner.add_request({.id = id,
                          .prompt = request_.echo ? tokens : std::move(tokens),
                          .config = request_.config,
                          .starts_new_text = request_.starts_new_text,
                          .client = client_of(index, id),
                          .cache_breakpoints = request_.cache_breakpoints,
                          .images = std::move(request_.images)});
    } catch (const RequestError& error) {
      throw with_wire_names(error, request_, index);
    }
    if (index + 1 == prompts_) {
      request_.grammar.reset();
      reply_.emplace(std::move(request_), model_.name, vocabulary_);
    }
  }

  std::optional<TaskResult> add(size_t index, const RequestOutput& output, bool reader_is_behind,
                                StreamEvents& events) override {
    reply_->set_reader_is_behind(reader_is_behind);
    reply_->add(index, output, events);
    if (!reply_->finished()) return std::nullopt;

    Usage usage = output.usage;
    usage.prompt_tokens = reply_->usage().prompt_tokens;
    usage.cached_tokens = reply_->usage().cached_tokens;
    usage.completion_tokens = reply_->usage().completion_tokens;
    TaskResult result{.note = usage_note(reply_->id(), usage), .usage = usage};
    if (is_streamed_) {
      result.events = std::exchange(events, {});
    } else {
      result.body = reply_->take_body();
    }
    return result;
  }

  void keep_alive(StreamEvents& events) override { reply_->keep_alive(events); }
  void break_off(const Failure& failure, StreamEvents& events) override {
    events.push_back({error_json(failure)});
  }

  size_t held_back_bytes() const override { return reply_->held_back_bytes(); }

 private:
  CompletionRequest request_;  // The reply takes it once the engine has accepted every prompt.
  const ServedModel& model_;
  const Vocabulary vocabulary_;
  std::optional<Reply> reply_;
  size_t prompts_ = 0;
  std::int64_t samples_ = 0;
  size_t queued_bytes_ = 0;
  bool is_streamed_ = false;
};

}  // namespace

std::unique_ptr<Task> prepare_chat_completion(std::string_view body,
                                              const RequestContext& context) {
  return std::make_unique<CompletionTask>(Endpoint::chat, body, context);
}

std::unique_ptr<Task> prepare_completion(std::string_view body, const RequestContext& context) {
  return std::make_unique<CompletionTask>(Endpoint::completions, body, context);
}

std::unique_ptr<Task> prepare_embeddings(std::string_view text, const RequestContext& context) {
  Body body(text);
  const ServedModel& model = context.models.embedder(read_model_name(body));
  EmbeddingsRequest request = parse_embeddings_request(body, model.engine);
  warn_of_unknown_fields(request.unknown_fields);
  auto reply = std::make_unique<EmbeddingsReply>(request, model.name);
  return make_embedding_task(std::move(request.inputs), request.dimensions, std::move(reply));
}

}  // namespace plait::api::openai
