#include "api/llama_cpp/infill.h"

#include <utility>

#include "api/openai/queued_memory.h"
#include "api/openai/reply.h"
#include "api/settings.h"
#include "base/error.h"

namespace plait::api::llama_cpp {
namespace {

Infill read_infill(Body& body) {
  Infill infill{.prefix = body["input_prefix"].as<std::string>(),
                .suffix = body["input_suffix"].as<std::string>(),
                .middle = body["prompt"].maybe<std::string>().value_or("")};
  const Field extra = body["input_extra"];
  for (size_t index = 0; index < extra.size(); ++index) {
    infill.files.push_back({extra[index]["filename"].maybe<std::string>().value_or("file"),
                            extra[index]["text"].as<std::string>()});
  }
  return infill;
}

GenerationConfig read_infill_config(Body& body) {
  GenerationConfig config = read_config(body);
  if (config.best_of.value_or(config.n) != 1) reject("n", "/infill gives one answer. Leave n out.");
  if (const auto limit = body["n_predict"].maybe<int>()) config.max_tokens = std::max(*limit, -1);
  if (const auto penalty = body["repeat_penalty"].maybe<float>())
    config.repetition_penalty = penalty;
  if (config.seed == UINT64_MAX) config.seed.reset();  // -1 asks for a random one.
  // These are hints about speed and about the reply's size.
  for (const char* name : {"cache_prompt", "id_slot", "t_max_prompt_ms", "response_fields"})
    body[name];
  return config;
}

std::string_view stop_type(FinishReason reason) {
  return reason == FinishReason::length        ? "limit"
         : reason == FinishReason::stop_string ? "word"
                                               : "eos";
}

class InfillTask final : public Task {
 public:
  InfillTask(Body& body, const RequestContext& context)
      : request_{.config = read_infill_config(body)},
        model_(context.models.generator(body["model"].maybe<std::string>().value_or(""),
                                        request_.config)),
        is_streamed_(body["stream"].maybe<bool>().value_or(false) &&
                     context.streaming == Streaming::as_asked) {
    request_.prompts.resize(1);
    request_.infill = read_infill(body);
    warn_of_unknown_fields(body.unread_keys());
    openai::tokenize_prompts(request_, model_.engine);
    queued_bytes_ = openai::queued_bytes_of(request_, model_.max_tokens);
  }

  size_t requests() const override { return 1; }
  std::int64_t samples() const override { return 1; }
  size_t queued_bytes() const override { return queued_bytes_; }
  StreamFormat stream_format() const override {
    return is_streamed_ ? StreamFormat::sse : StreamFormat::none;
  }

  void submit(size_t index, RequestId id, Submitter& runner) override {
    runner.add_request({.id = id,
                        .prompt = std::move(request_.prompts[0].tokens),
                        .config = request_.config,
                        .client = client_of(index, id)});
  }

  std::optional<TaskResult> add(size_t /*index*/, const RequestOutput& output,
                                bool reader_is_behind, StreamEvents& events) override {
    for (const SampleOutput& sample : output.samples) text_ += sample.text;
    if (is_streamed_ && !text_.empty() && (!reader_is_behind || output.finished))
      keep_alive(events);
    if (!output.finished) return std::nullopt;

    TaskResult result{.note = usage_note("infill", output.usage), .usage = output.usage};
    std::string last = last_json(output);
    if (is_streamed_) {
      events.push_back({std::move(last)});
      result.events = std::exchange(events, {});
    } else {
      result.body = std::move(last);
    }
    return result;
  }

  void keep_alive(StreamEvents& events) override {
    events.push_back({json_object([&](JsonWriter& json) { write_text(json, false); })});
  }
  void break_off(const Failure& failure, StreamEvents& events) override {
    events.push_back({openai::error_json(failure)});
  }
  size_t held_back_bytes() const override { return text_.size(); }

 private:
  void write_text(JsonWriter& json, bool is_last) {
    json.member("index", 0);
    json.member("content", std::exchange(text_, {}));
    json.member("stop", is_last);
  }

  std::string last_json(const RequestOutput& output) {
    const Usage& usage = output.usage;
    const SampleOutput& sample = output.samples.back();
    const double token_ms = 1000 * usage.seconds_per_token.value_or(0);
    return json_object([&](JsonWriter& json) {
      write_text(json, true);
      json.member("model", model_.name);
      json.member("stop_type", stop_type(sample.finish_reason.value()));
      json.member("stopping_word", sample.stop_string);
      json.member("truncated", false);
      json.member("tokens_evaluated", usage.prompt_tokens);
      json.member("tokens_cached", usage.cached_tokens);
      json.member("tokens_predicted", usage.completion_tokens);
      json.key("timings").object([&] {
        json.member("cache_n", usage.cached_tokens);
        json.member("prompt_n", usage.prompt_tokens - usage.cached_tokens);
        json.member("prompt_ms",
                    static_cast<float>(1000 * (usage.first_token_seconds - usage.queue_seconds)));
        json.member("predicted_n", usage.completion_tokens);
        json.member("predicted_ms",
                    static_cast<float>(token_ms * static_cast<double>(usage.completion_tokens)));
      });
    });
  }

  openai::CompletionRequest request_;
  const ServedModel& model_;
  const bool is_streamed_;
  size_t queued_bytes_ = 0;
  std::string text_;  // It has not been sent yet.
};

}  // namespace

std::unique_ptr<Task> prepare_infill(std::string_view text, const RequestContext& context) {
  Body body(text);
  return std::make_unique<InfillTask>(body, context);
}

}  // namespace plait::api::llama_cpp
