#include "capi/stepper.h"

#include "api/openai/reply.h"
#include "base/error.h"

namespace plait::capi {

Stepper::Stepper(Engine& engine)
    : engine_(engine), vocabulary_(api::openai::Vocabulary::of(engine)) {}

void Stepper::add_request(RequestId id, std::string_view body) {
  api::openai::CompletionRequest request =
      api::openai::parse_request(api::openai::Endpoint::completions, body);
  if (!request.unknown_fields.empty()) {
    reject(request.unknown_fields[0], "A request has no field {}.",
           api::excerpt(request.unknown_fields[0]));
  }
  if (request.prompts.size() != 1) reject("prompt", "Add each prompt as a request of its own.");
  if (request.echo) reject("echo", "echo is supported only by /v1/completions.");
  request.config.adapter = request.model;
  api::openai::tokenize_prompts(request, engine_);
  engine_.add_request({.id = id,
                       .prompt = std::move(request.prompts[0].tokens),
                       .config = std::move(request.config)});
}

std::optional<std::string> Stepper::step() {
  const std::lock_guard lock(stepping_);
  if (!engine_.has_work()) return std::nullopt;
  std::string out;
  JsonWriter json(out);
  json.array([&] {
    for (const RequestOutput& output : engine_.step()) write_output(json, output);
  });
  return out;
}

void Stepper::write_output(JsonWriter& json, const RequestOutput& output) const {
  json.object([&] {
    json.member("id", output.id);
    json.key("samples").array([&] {
      for (const SampleOutput& sample : output.samples) write_sample(json, sample);
    });
    json.key("usage");
    output.finished ? api::openai::write_usage(json, output.usage) : json.value(nullptr);
    json.key("error");
    if (output.error.empty()) return json.value(nullptr);
    json.object([&] {
      json.member("message", output.error);
      json.member("field", output.error_field);
    });
  });
}

void Stepper::write_sample(JsonWriter& json, const SampleOutput& sample) const {
  api::openai::LogprobsWriter logprobs(api::openai::Endpoint::chat, vocabulary_);
  for (const Logprobs& entry : sample.logprobs) logprobs.add(entry);
  const std::optional<FinishReason> reason = sample.finish_reason;
  json.object([&] {
    json.member("index", sample.index);
    json.member("text", sample.text);
    json.key("tokens").array_of(sample.tokens);
    json.key("logprobs");
    logprobs.empty() ? json.value(nullptr) : logprobs.move_to(json);
    json.key("finish_reason");
    reason ? json.value(*reason == FinishReason::length ? "length" : "stop") : json.value(nullptr);
  });
}

}  // namespace plait::capi
