#include "openai/task.h"

#include <algorithm>
#include <atomic>

#include "base/log.h"
#include "openai/embeddings.h"
#include "openai/queued_memory.h"
#include "openai/reply.h"

namespace plait::openai {
namespace {

void warn_of_unknown_fields(const std::vector<std::string>& fields) {
  constexpr size_t kMaxNamed = 8;
  std::string names;
  for (size_t index = 0; index < std::min(fields.size(), kMaxNamed); ++index) {
    names += (index == 0 ? "" : ", ") + excerpt(fields[index]);
  }
  if (names.empty()) return;

  // A client, or a batch job, tends to send the same ones every time.
  static std::atomic<size_t> last_warned = 0;
  const size_t hash = std::hash<std::string>()(names);
  if (last_warned.exchange(hash) == hash) return;
  log::warning("A request has unknown fields, which do nothing: {}", names);
}

TaskResult with_error_text(TaskResult result, bool is_streamed) {
  result.text = error_json(result.status(), result.error, result.error_field);
  if (is_streamed) result.text = fmt::format("data: {}\n\ndata: [DONE]\n\n", result.text);
  return result;
}

TaskResult error_result(const RequestOutput& output, bool is_streamed) {
  // The message may quote a request that is at fault, so only its field goes in the log.
  return with_error_text(
      {.error = output.error,
       .error_field = output.error_field,
       .note = output.error_field.empty() ? output.error : "bad " + output.error_field},
      is_streamed);
}

class CompletionTask final : public Task {
 public:
  CompletionTask(Endpoint endpoint, std::string_view body, const ServedModels& served,
                 Streaming streaming)
      : served_(served), request_(parse_request(endpoint, body)) {
    warn_of_unknown_fields(std::exchange(request_.unknown_fields, {}));
    const bool has_tools = !request_.tool_use.tools.empty();
    if (streaming == Streaming::never) request_.stream = false;
    tokenize_prompts(request_, served.engine);
    prompts_ = request_.prompts.size();
    // A count out of range is for the engine to refuse.
    samples_ = std::clamp<std::int64_t>(request_.samples(), 1, kMaxSamples);
    // The answer's parser keeps the tools, which take no more than the body did.
    queued_bytes_ =
        (has_tools ? body.size() : 0) +
        queued_bytes_of(request_, served.engine.memory_plan().max_single_sequence_length);
    is_streamed_ = request_.stream;
    is_constrained_ = request_.config.constraint.has_value();
  }

  size_t requests() const override { return prompts_; }
  std::int64_t samples() const override { return samples_; }
  size_t queued_bytes() const override { return queued_bytes_; }
  bool is_streamed() const override { return is_streamed_; }
  bool may_yet_be_refused() const override { return is_constrained_; }

  void submit(size_t index, RequestId id, engine::Runner& runner) override {
    std::vector<TokenId>& tokens = request_.prompts[index].tokens;
    try {
      runner.add_request({.id = id,
                          .prompt = request_.echo ? tokens : std::move(tokens),
                          .config = request_.config,
                          .starts_new_text = request_.endpoint == Endpoint::chat,
                          .client = client_of(index, id)});
    } catch (const RequestError& error) {
      throw with_wire_names(error, request_, index);
    }
    if (index + 1 == prompts_) {
      request_.grammar.reset();
      reply_.emplace(std::move(request_), served_.model_name, served_.vocabulary);
    }
  }

  std::optional<TaskResult> add(size_t index, const RequestOutput& output, bool reader_is_behind,
                                std::string& events) override {
    if (!output.error.empty()) return error_result(output, is_streamed_);
    reply_->set_reader_is_behind(reader_is_behind);
    reply_->add(index, output, events);
    if (!reply_->finished()) return std::nullopt;

    Usage usage = output.usage;
    usage.prompt_tokens = reply_->usage().prompt_tokens;
    usage.cached_tokens = reply_->usage().cached_tokens;
    usage.completion_tokens = reply_->usage().completion_tokens;
    return TaskResult{
        .text = std::exchange(events, {}),
        .note = fmt::format("{}, {} prompt tokens ({} cached), {} generated", reply_->id(),
                            usage.prompt_tokens, usage.cached_tokens, usage.completion_tokens),
        .usage = usage};
  }

  size_t held_back_bytes() const override { return reply_->held_back_bytes(); }

 private:
  const ServedModels& served_;
  CompletionRequest request_;  // The reply takes it once the engine has accepted every prompt.
  std::optional<Reply> reply_;
  size_t prompts_ = 0;
  std::int64_t samples_ = 0;
  size_t queued_bytes_ = 0;
  bool is_streamed_ = false;
  bool is_constrained_ = false;
};

class EmbeddingsTask final : public Task {
 public:
  EmbeddingsTask(std::string_view body, const ServedModels& served)
      : request_(parse_embeddings_request(body, served.engine)),
        reply_(request_, served.embedding_model_name) {
    warn_of_unknown_fields(std::exchange(request_.unknown_fields, {}));
  }

  size_t requests() const override { return request_.inputs.size(); }
  std::int64_t samples() const override { return std::ssize(request_.inputs); }
  size_t queued_bytes() const override { return queued_bytes_of(request_); }
  bool is_streamed() const override { return false; }

  void submit(size_t index, RequestId id, engine::Runner& runner) override {
    try {
      runner.add_embedding_request({.id = id,
                                    .input = std::move(request_.inputs[index]),
                                    .dimensions = request_.dimensions,
                                    .client = client_of(index, id)});
    } catch (const RequestError& error) {
      throw with_input_index(error, index, requests());
    }
  }

  std::optional<TaskResult> add(size_t /*index*/, const RequestOutput& output,
                                bool /*reader_is_behind*/, std::string& /*events*/) override {
    if (!output.error.empty()) return error_result(output, false);
    reply_.add(output);
    if (!reply_.finished()) return std::nullopt;

    Usage usage = output.usage;
    usage.prompt_tokens = static_cast<int>(reply_.prompt_tokens());
    return TaskResult{.text = reply_.take_json(),
                      .note = fmt::format("{} input{}, {} tokens", requests(),
                                          requests() == 1 ? "" : "s", usage.prompt_tokens),
                      .usage = usage};
  }

  size_t held_back_bytes() const override { return reply_.held_back_bytes(); }

 private:
  EmbeddingsRequest request_;
  EmbeddingsReply reply_;
};

}  // namespace

TaskResult shortage_result(const MemoryShortage& shortage, bool is_streamed) {
  return with_error_text({.error = shortage.what(), .note = shortage.what(), .shortage = shortage},
                         is_streamed);
}

bool embeds_with_second_model(const MemoryPlan& plan) {
  return plan.find(ModelRole::generator) != nullptr && plan.find(ModelRole::embedder) != nullptr;
}

std::optional<Route> route_at(std::string_view path) {
  if (path == "/v1/chat/completions") return Route::chat_completions;
  if (path == "/v1/completions") return Route::completions;
  if (path == "/v1/embeddings") return Route::embeddings;
  return std::nullopt;
}

ServedModels::ServedModels(const Engine& loaded, std::string name)
    : engine(loaded),
      model_name(std::move(name)),
      embedding_model_name(embeds_with_second_model(loaded.memory_plan())
                               ? loaded.memory_plan().find(ModelRole::embedder)->name
                               : model_name),
      vocabulary(Vocabulary::of(loaded)) {}

std::unique_ptr<Task> prepare_task(Route route, std::string_view body, const ServedModels& served,
                                   Streaming streaming) {
  if (route == Route::embeddings) return std::make_unique<EmbeddingsTask>(body, served);
  const Endpoint endpoint = route == Route::completions ? Endpoint::completions : Endpoint::chat;
  return std::make_unique<CompletionTask>(endpoint, body, served, streaming);
}

}  // namespace plait::openai
